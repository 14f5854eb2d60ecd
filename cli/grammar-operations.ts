import type { Command } from "commander";
import type { AgentState } from "../machines/context.ts";
import type { Need } from "../machines/needs.ts";
import { commandsOf, type Start, withAddress, withPlace } from "./grammar-parts.ts";
import { count, oneOf, seconds } from "./option-values.ts";

const STATES: readonly AgentState[] = ["idle", "thinking", "tool-running", "interrupted"];
const NEEDS: readonly Need[] = ["approval", "question", "parked", "failed", "provider"];

/** Declares the commands with which an operator finds, changes and moves agents. */
export function addOperations(program: Command, start: Start): void {
  const command = commandsOf(program);
  const manage = () => import("./commands/manage.ts");

  const list = command("list", "list agents, or those that need someone", [
    "safepoint list",
    "safepoint list assistant --need approval",
  ])
    .argument("[kind]", "only agents of this kind")
    .option("--prefix <text>", "only those whose name starts with this")
    .option("--state <state>", STATES.join(", "), oneOf(STATES))
    .option("--need <need>", NEEDS.join(", "), oneOf(NEEDS))
    .option("--limit <count>", "no more than this many (default: all)", count)
    .action(async (kind, flags) => start((await import("./commands/list.ts")).list, { kind, ...flags }));

  const status = command("status", "show what an agent does and waits for, or the health of the bus", [
    "safepoint status assistant alice",
    "safepoint status",
  ])
    .argument("[kind]", "alone, it checks that a worker serves this kind")
    .argument("[name]", "the agent's own name")
    .action(async (kind, name, flags) =>
      start((await import("./commands/status.ts")).status, { kind, name, ...flags }),
    );

  const approve = command("approve", "let a call that waits for approval run, or deny it", [
    "safepoint approve assistant alice",
    'safepoint approve assistant alice --deny --reason "Over the limit."',
  ]);
  withAddress(approve)
    .argument("[call]", "its id, as status shows it; needed if several wait")
    .option("--deny", "refuse the call")
    .option("--reason <text>", "with --deny: what the model is told")
    .option("--by <who>", "who decides (default: your user name)")
    .action(async (kind, name, call, flags) =>
      start((await manage()).approve, { kind, name, call, ...flags }),
    );

  const answer = command("answer", "answer an agent's question", [
    'safepoint answer assistant alice "Friday."',
    "safepoint answer assistant alice < code.txt",
  ]);
  withAddress(answer)
    .argument("[text...]", "asked for, or read from stdin, if absent. A secret must be absent")
    .option("--id <id>", "the question's id, as status shows it; needed if several wait")
    .action(async (kind, name, words, flags) =>
      start((await manage()).answer, { kind, name, words, ...flags }),
    );

  const resume = command("resume", "have a parked agent go on", ["safepoint resume assistant alice"]);
  withAddress(resume).action(async (kind, name, flags) =>
    start((await manage()).resume, { kind, name, ...flags }),
  );

  const reset = command("reset", "have an agent's model forget the conversation", [
    "safepoint reset assistant alice",
  ]);
  withAddress(reset).action(async (kind, name, flags) =>
    start((await manage()).reset, { kind, name, ...flags }),
  );

  const remove = command("delete", "delete an agent, with its files and its sub-agents", [
    "safepoint delete assistant alice --yes",
  ]);
  withAddress(remove).action(async (kind, name, flags) =>
    start((await manage()).remove, { kind, name, ...flags }),
  );

  const transfer = () => import("./commands/transfer.ts");
  const exporting = command("export", "write agents with all their data as JSON Lines", [
    "safepoint export assistant alice --out alice.jsonl",
    "safepoint export | safepoint import --nats nats://127.0.0.1:4222",
  ])
    .argument("[kind]", "only agents of this kind, and their sub-agents")
    .argument("[name]", "only this one, and its sub-agents")
    .option("-o, --out <file>", "the file, which appears only once it is whole (default: stdout)")
    .action(async (kind, name, flags) => start((await transfer()).exportAgents, { kind, name, ...flags }));

  const importing = command("import", "store the agents of an export; it is safe to repeat", [
    "safepoint import alice.jsonl",
    "gunzip < backup.jsonl.gz | safepoint import --dir restored",
  ])
    .argument("[file]", "the export (default: stdin)")
    .action(async (file, flags) => start((await transfer()).importAgents, { file, ...flags }));

  for (const each of [reset, remove, exporting])
    each.option("-y, --yes", "do not ask; needed without a terminal");
  for (const each of [approve, answer, resume, reset, remove]) {
    each
      .option("--timeout <seconds>", "how long to wait for it to take effect (default: 60)", seconds)
      .option(
        "--module <file>",
        "the agent's code, for a folder with no server (default: the last one served)",
      );
  }
  for (const each of [list, status, approve, answer, resume, reset, remove, exporting, importing])
    withPlace(each);
}
