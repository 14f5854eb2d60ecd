"""A command line for agent.py."""

import argparse
import asyncio
import json
import os
import sys

import nats

from agent import Agent, AgentError

USAGE = """%(prog)s [options] COMMAND KIND NAME [ARGUMENT]

  send KIND NAME TEXT         store an event, and print its id
  ask KIND NAME TEXT          print the answer
  halt KIND NAME              stop the agent's work
  approve KIND NAME CALL_ID   let a call run; deny refuses it
  follow KIND NAME [AFTER]    print each output after this position, behind its own position"""


async def run(agent: Agent, args: argparse.Namespace) -> None:
    event = {"id": args.id, "source": args.source and {"type": args.source}}
    match args.command:
        case "send":
            print(await agent.send(args.argument, **event))
        case "ask":
            print((await agent.ask(args.argument, timeout=args.timeout, **event))["text"])
        case "halt":
            await agent.halt()
        case "approve" | "deny":
            await agent.approve(args.argument, args.command == "approve")
        case "follow":
            async for position, output in agent.follow(int(args.argument or 0)):
                print(f"{position} {json.dumps(output, ensure_ascii=False)}", flush=True)


async def main(args: argparse.Namespace) -> None:
    async def warn(error: Exception) -> None:
        print(error, file=sys.stderr)

    # A follower waits for its server however long it is away. The other commands give up at once.
    attempts = -1 if args.command == "follow" else 1
    nc = await nats.connect(
        args.server, max_reconnect_attempts=attempts, reconnect_time_wait=0.25, error_cb=warn
    )
    async with nc:
        await run(Agent(nc, args.kind, args.name, args.namespace), args)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=USAGE)
    parser.add_argument("command", choices=["send", "ask", "halt", "approve", "deny", "follow"])
    parser.add_argument("kind")
    parser.add_argument("name")
    parser.add_argument("argument", nargs="?", default="")
    parser.add_argument(
        "--server", default=os.environ.get("NATS_URL") or "127.0.0.1:4222", help="or NATS_URL"
    )
    parser.add_argument("--namespace", default="", help="the bus's namespace, if it has one")
    parser.add_argument("--id", help="the event's id, which makes it safe to repeat")
    parser.add_argument("--source", help="who the text is from, such as webhook; by default the user")
    parser.add_argument("--timeout", type=float, default=60, help="the seconds that ask waits")
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        asyncio.run(main(parser.parse_args()))
    except (AgentError, nats.errors.Error, ValueError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
