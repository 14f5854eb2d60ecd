// Drives a Safepoint agent over NATS. Copy this file: it needs only nats.go.

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Agent is one agent on the bus. Each method gives up when its context ends.
type Agent struct {
	nc                *nats.Conn
	js                jetstream.JetStream
	kind, key         string
	subjects, streams string // What their names start with.
}

// Event is an envelope. Add the keys that you need from docs/schemas/envelope.schema.json.
type Event struct {
	ID      string         `json:"id"` // Random if empty. The agent drops a repeated id.
	Content any            `json:"content,omitempty"`
	Source  map[string]any `json:"source,omitempty"` // The user if empty.
}

// NewAgent names an agent. The namespace is empty unless the workers' bus has one.
func NewAgent(nc *nats.Conn, kind, name, namespace string) (*Agent, error) {
	token := encodeName(name)
	if !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(kind) {
		return nil, errors.New(`a kind is 1 to 64 letters, digits, "_" and "-"`)
	}
	if len(token) < 1 || len(token) > 512 || !utf8.ValidString(name) {
		return nil, errors.New("a name is UTF-8, and takes 1 to 512 bytes once it is encoded")
	}
	js, err := jetstream.New(nc)
	a := &Agent{nc: nc, js: js, kind: kind, key: kind + "." + token, streams: "SAFEPOINT"}
	if namespace != "" {
		a.subjects, a.streams = namespace+".", "SAFEPOINT_"+namespace
	}
	return a, err
}

// encodeName percent-encodes what a subject cannot hold. Workers accept only this spelling.
func encodeName(name string) string {
	var token strings.Builder
	for _, r := range name {
		if !unicode.IsSpace(r) && !unicode.IsControl(r) && !strings.ContainsRune("\ufeff.*>%", r) {
			token.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&token, "%%%02X", b)
		}
	}
	return token.String()
}

// Send stores an event, even while no worker runs, and returns its id.
func (a *Agent) Send(ctx context.Context, event Event) (string, error) {
	event.ID = cmp.Or(event.ID, rand.Text())
	_, err := a.request(ctx, "input", event)
	return event.ID, err
}

// Ask sends an event, and returns the text of the answer.
func (a *Agent) Ask(ctx context.Context, event Event) (string, error) {
	event.ID = cmp.Or(event.ID, rand.Text())
	outcome, err := a.request(ctx, "ask", event)
	if err == nil && outcome.Status != "answered" {
		return "", fmt.Errorf("the event settled as %s. %s", outcome.Status, outcome.Text)
	}
	return outcome.Text, err
}

// Halt stops the agent's work. It returns once the halt is stored.
func (a *Agent) Halt(ctx context.Context) error {
	_, err := a.request(ctx, "interrupt", Event{ID: rand.Text()})
	return err
}

// Approve decides on the call that an "approval" output named.
func (a *Agent) Approve(ctx context.Context, callID string, approved bool) error {
	_, err := a.request(ctx, "approve", map[string]any{"callId": callID, "approved": approved})
	return err
}

// Follow hands over each output once and in order, with its position. Pass the last position to resume.
func (a *Agent) Follow(ctx context.Context, after uint64, handle func(position uint64, output []byte) error) error {
	consumer, err := a.js.OrderedConsumer(ctx, a.streams+"_OUTPUTS_"+a.kind, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{a.subjects + "agent.output." + a.key},
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:    after + 1,
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return a.unknownKind()
	} else if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		metadata, err := message.Metadata()
		if err != nil {
			return err
		}
		output, err := a.whole(ctx, message.Data())
		if err != nil {
			return err
		}
		if err := handle(metadata.Sequence.Stream, output); err != nil {
			return err
		}
	}
}

// An output that is too large for one message comes clipped. The whole of it is stored in chunks.
func (a *Agent) whole(ctx context.Context, output []byte) ([]byte, error) {
	var clipped struct{ Blob string }
	if err := json.Unmarshal(output, &clipped); err != nil || clipped.Blob == "" {
		return output, err
	}
	stream, err := a.js.Stream(ctx, a.streams+"_BLOBS_"+a.kind)
	if err != nil {
		return nil, err
	}
	var whole []byte
	for index, count := 0, 1; index < count; index++ {
		subject := fmt.Sprintf("%ssafepoint.blob.%s.%s.%d", a.subjects, a.key, clipped.Blob, index)
		chunk, err := stream.GetLastMsgForSubject(ctx, subject)
		if err != nil {
			return nil, err
		}
		if count, err = strconv.Atoi(chunk.Header.Get("Safepoint-Chunks")); err != nil {
			return nil, err
		}
		whole = append(whole, chunk.Data...)
	}
	return whole, nil
}

type reply struct {
	Status, Text string
	Error        *struct {
		Code                 any
		Message, Description string // A worker's error has a message, and JetStream's a description.
	}
}

func (a *Agent) request(ctx context.Context, verb string, body any) (r reply, err error) {
	data, err := json.Marshal(body)
	if err != nil {
		return r, err
	}
	message, err := a.nc.RequestWithContext(ctx, a.subjects+"agent."+verb+"."+a.key, data)
	event, isEvent := body.(Event)
	switch {
	case errors.Is(err, nats.ErrNoResponders) && (verb == "input" || verb == "interrupt"):
		return r, a.unknownKind() // JetStream answers these two, and a worker the others.
	case errors.Is(err, nats.ErrNoResponders):
		return r, fmt.Errorf("no worker is running for the kind %q. Start one", a.kind)
	case errors.Is(err, context.DeadlineExceeded) && isEvent:
		return r, fmt.Errorf("no reply came in time, but the request may have arrived. "+
			"It is safe to repeat it with the id %s: %w", event.ID, err)
	case err != nil:
		return r, err
	}
	if err = json.Unmarshal(message.Data, &r); err == nil && r.Error != nil {
		err = fmt.Errorf("%s (%v)", cmp.Or(r.Error.Message, r.Error.Description), r.Error.Code)
	}
	return r, err
}

func (a *Agent) unknownKind() error {
	return fmt.Errorf("no worker has ever served the kind %q. Check it, and the namespace", a.kind)
}
