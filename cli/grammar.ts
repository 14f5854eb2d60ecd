import { type Command, Option } from "commander";
import type { Strategy } from "../machines/event.ts";
import type { ChartName } from "../machines/export/charts.ts";
import type { ChartFormat } from "../machines/export/formats.ts";
import type { Comparison, Suite } from "./eval/settings.ts";
import { addOperations } from "./grammar-operations.ts";
import { commandsOf, type Start, withAddress, withPlace } from "./grammar-parts.ts";
import { count, oneOf, port, seconds, wholeNumber } from "./option-values.ts";

/** Declares each command with its arguments and help. Each imports its own code, so that none waits for another's. */
export function addCommands(program: Command, start: Start): void {
  const command = commandsOf(program);

  command("init", "start a project that runs with no key", [
    "safepoint init my-agent",
    "safepoint init --from ../safepoint-0.1.0.tgz",
  ])
    .argument("[folder]", "where; the current one by default. Nothing in it is overwritten")
    .option("--from <source>", "depend on this clone, tarball or git URL of Safepoint (default: this copy)")
    .action(async (folder, flags) => start((await import("./commands/init.ts")).init, { folder, ...flags }));

  const demo = command("demo", "play four scripted scenes, or chat with a real model", [
    "safepoint demo",
    "safepoint demo --inspect",
    "ANTHROPIC_MODEL=my-model ANTHROPIC_API_KEY=my-key safepoint demo",
    "OPENAI_MODEL=my-model OPENAI_BASE_URL=http://127.0.0.1:8000/v1 safepoint demo",
  ])
    .option("--scripted", "play the scenes even if the environment names a model")
    .action(async (flags) => start((await import("./commands/demo.ts")).demo, flags));

  const serve = command("serve", "run the agents that a module exports", [
    "safepoint serve agent.ts",
    "safepoint serve agent.ts --watch --inspect",
    "safepoint serve agent.ts --nats nats://127.0.0.1:4222 --namespace staging",
  ])
    .argument("<module>", "a .ts or .js file")
    .option("--watch", "load it again when it, a file that it imports or .env is saved")
    .action(async (module, flags) =>
      start((await import("./commands/serve.ts")).serve, { module, ...flags }),
    );

  const chat = command("chat", "talk to an agent, also while it works", [
    "safepoint chat assistant alice",
    "safepoint chat --module agent.ts",
    "safepoint chat assistant alice < questions.txt",
  ])
    .argument("[kind]", "the name of its definition; optional if the module has one")
    .argument("[name]", 'its own name; "me" by default with --module')
    .option("--module <file>", "run this module's agents here, with no server")
    .action(async (kind, name, flags) =>
      start((await import("./commands/chat.ts")).chat, { kind, name, ...flags }),
    );

  const send = command("send", "send an event, and print its id or its answer", [
    'safepoint send assistant alice "Draft a mail to Bob."',
    "git diff | safepoint send reviewer pr-12 --wait --timeout 60",
    `safepoint send assistant alice --envelope '{"source":"email","content":"Refund?"}'`,
  ]);
  withEvent(send, "the message; read from stdin if absent")
    .option("--wait", "wait until the event settles, and print the answer")
    .addOption(
      new Option("--timeout <seconds>", "wait, but no longer than this")
        .argParser(seconds)
        .implies({ wait: true }),
    )
    .action(async (kind, name, words, flags) =>
      start((await import("./commands/send.ts")).send, { kind, name, words, ...flags }),
    );

  const interrupt = command("interrupt", "halt an agent, or cancel its work with a message", [
    "safepoint interrupt assistant alice",
    'safepoint interrupt assistant alice --strategy preempt "First, the weather."',
  ]);
  withEvent(interrupt, "the message; a halt if absent").action(async (kind, name, words, flags) =>
    start((await import("./commands/send.ts")).interrupt, { kind, name, words, ...flags }),
  );

  const watch = command("watch", "follow an agent's outputs and state", [
    "safepoint watch assistant alice",
    "safepoint watch assistant alice --after 0 --json",
  ]);
  withAddress(watch)
    .option("--after <seq>", "start with the stored outputs after this one; 0 for all", wholeNumber)
    .action(async (kind, name, flags) =>
      start((await import("./commands/watch.ts")).watch, { kind, name, ...flags }),
    );

  const history = command("history", "print an agent's newest messages", [
    "safepoint history assistant alice",
    "safepoint history assistant alice --limit 10 --before 120",
  ]);
  withAddress(history)
    .option("--limit <count>", "how many, from 1 to 1000 (default: 50)", wholeNumber)
    .option("--before <id>", "only those older than this one", wholeNumber)
    .action(async (kind, name, flags) =>
      start((await import("./commands/history.ts")).history, { kind, name, ...flags }),
    );

  addOperations(program, start);

  const inspect = command("inspect", "serve a live page of the agents on NATS", [
    "safepoint inspect --nats nats://127.0.0.1:4222",
    "safepoint inspect --nats nats://127.0.0.1:4222 --port 7070 --read-only",
  ])
    .option("--port <port>", "the loopback port (default: any free one)", port)
    .option("--read-only", "show no controls, and refuse every change")
    .action(async (flags) => start((await import("./commands/inspect.ts")).inspect, flags));

  command("chart", "print the statechart of an agent, a tool call or a phone call", [
    "safepoint chart",
    "safepoint chart --format scxml > agent.scxml",
    "safepoint chart --chart call",
  ])
    .option("--chart <chart>", `${CHART_NAMES.join(", ")} (default: agent)`, oneOf(CHART_NAMES))
    .option("--format <format>", `${CHART_FORMATS.join(", ")} (default: mermaid)`, oneOf(CHART_FORMATS))
    .option("--brief", "for mermaid: only the transitions that enter a state, without their actions")
    .action(async (flags) => start((await import("./commands/chart.ts")).chart, flags));

  command("doctor", "say which parts of the sandbox work here, and how to get the rest", [
    "safepoint doctor",
    "safepoint doctor --image debian:12 --engine podman",
  ])
    .option("--image <name>", "try a container of this image, in place of bubblewrap")
    .option("--engine <name>", "docker (the default) or podman", oneOf(["docker", "podman"]))
    .action(async (flags) => start((await import("./commands/doctor.ts")).doctor, flags));

  command("eval", "score a model on simulated episodes, or as a router", [
    "safepoint eval --model my-model --episodes 120 --seed 7 --out episodes.jsonl",
    "safepoint eval --model my-model --compare markers",
    "safepoint eval --model small-model --router",
    "safepoint eval --model small-model --router --data swda --seed 7",
  ])
    .option("--model <name>", "the model's name (env: OPENAI_MODEL, ANTHROPIC_MODEL or GEMINI_MODEL)")
    .option("--episodes <count>", "how many in each setting (default: 60); with --router, messages", count)
    .option("--seed <number>", "the same seed gives the same episodes (default: 1)", wholeNumber)
    .addOption(
      new Option("--start <episode>", "the number of the first episode to play (default: 0)")
        .argParser(wholeNumber)
        .conflicts(["router", "data"]),
    )
    .option("--max-tokens <count>", "cut each of the model's replies off at this length", count)
    .option("--out <file>", "write one JSON line for each to this new file")
    .option("--compare <what>", `play each episode both ways: ${COMPARISONS.join(", ")}`, oneOf(COMPARISONS))
    .option(
      "--suite <name>",
      "the built-in scenarios to play: basic, hard or all (default: all)",
      oneOf(SUITES),
    )
    .addOption(
      new Option("--scenarios <file>", "play the scenarios that this module exports").conflicts("suite"),
    )
    .option("--concurrency <count>", "how many run at once (default: 4)", count)
    .addOption(
      new Option("--router", "score the model as a router").conflicts(["compare", "suite", "scenarios"]),
    )
    .addOption(
      new Option("--data <folder>", "score the router on a sample of InterruptBench or SwDA")
        .implies({ router: true })
        .conflicts(["compare", "suite", "scenarios"]),
    )
    .addHelpText(
      "after",
      `
The server is named by OPENAI_API_KEY, OPENAI_BASE_URL, ANTHROPIC_API_KEY or GEMINI_API_KEY.
With --model and several of these, the provider is the one whose *_MODEL variable is set. Failing that it is
the server at OPENAI_BASE_URL, then Anthropic for claude-* or Google for gemini-*, and then OpenAI.

An episode whose model call fails has no reward, and five in a row end the run. Ctrl-C keeps each finished
episode. In these cases the exit code is 1. With --router it is 1 only if the model gave no verdict at all.`,
    )
    .action(async (flags) => start((await import("./commands/eval.ts")).evaluate, flags));

  for (const each of [demo, serve]) withInspector(each);
  for (const each of [serve, chat, send, interrupt, watch, history, inspect]) withPlace(each);
}

const withEvent = (command: Command, text: string): Command =>
  withAddress(command)
    .argument("[text...]", text)
    .option("--strategy <strategy>", STRATEGIES.join(", "), oneOf(STRATEGIES))
    .option("--wait-ms <ms>", "wake nobody for this long, so that later events join this one", wholeNumber)
    .option("--replaces <key>", "take the place of an unread event with this key")
    .option("--id <id>", "the event's id; the agent drops one that it has seen")
    .option("--envelope", "read the text, or stdin, as a JSON envelope");

const withInspector = (command: Command): Command =>
  command
    .option("--inspect", "also serve the inspector, a live page of the agents")
    .addOption(
      new Option("--inspect-port <port>", "its loopback port (default: any free one)")
        .argParser(port)
        .implies({ inspect: true }),
    );

/** Not read from its schema, which would make `--help` load zod. */
const STRATEGIES: readonly Strategy[] = ["cancel", "preempt", "queue", "parallel", "record"];

const CHART_NAMES: readonly ChartName[] = ["agent", "call", "phone"];

const CHART_FORMATS: readonly ChartFormat[] = ["mermaid", "scxml", "stately", "json"];

const SUITES: readonly Suite[] = ["basic", "hard", "all"];
const COMPARISONS: readonly Comparison[] = ["markers", "thinking", "native"];
