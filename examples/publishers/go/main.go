// A command line for agent.go.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

const usage = `usage: publisher [options] COMMAND KIND NAME [ARGUMENT]

  send KIND NAME TEXT         store an event, and print its id
  ask KIND NAME TEXT          print the answer
  halt KIND NAME              stop the agent's work
  approve KIND NAME CALL_ID   let a call run; deny refuses it
  follow KIND NAME [AFTER]    print each output after this position, behind its own position
`

var (
	server    = flag.String("server", "", "by default NATS_URL, or else "+nats.DefaultURL)
	namespace = flag.String("namespace", "", "the bus's namespace, if it has one")
	id        = flag.String("id", "", "the event's id, which makes it safe to repeat")
	source    = flag.String("source", "", "who the text is from, such as webhook; by default the user")
	timeout   = flag.Float64("timeout", 60, "the seconds to wait for a reply")
)

func run(agent *Agent, command, argument string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(*timeout*float64(time.Second)))
	defer cancel()
	event := Event{ID: *id, Content: argument}
	if *source != "" {
		event.Source = map[string]any{"type": *source}
	}
	switch command {
	case "send":
		return show(agent.Send(ctx, event))
	case "ask":
		return show(agent.Ask(ctx, event))
	case "halt":
		return agent.Halt(ctx)
	case "approve", "deny":
		return agent.Approve(ctx, argument, command == "approve")
	case "follow":
		after, err := strconv.ParseUint(cmp.Or(argument, "0"), 10, 64)
		if err != nil {
			return err
		}
		return agent.Follow(context.Background(), after, func(position uint64, output []byte) error {
			_, err := fmt.Printf("%d %s\n", position, output)
			return err
		})
	}
	flag.Usage()
	return nil
}

func show(text string, err error) error {
	if err == nil {
		fmt.Println(text)
	}
	return err
}

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage+"\n")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if flag.Parse(); flag.NArg() < 3 || flag.NArg() > 4 {
		flag.Usage()
	}
	// A follower waits for its server however long it is away.
	url := cmp.Or(*server, os.Getenv("NATS_URL"), nats.DefaultURL)
	nc, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()
	agent, err := NewAgent(nc, flag.Arg(1), flag.Arg(2), *namespace)
	if err == nil {
		err = run(agent, flag.Arg(0), flag.Arg(3))
	}
	if err != nil {
		log.Fatal(err)
	}
}
