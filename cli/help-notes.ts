// What `--help` says of each command after its options.

/** How a command behaves, where its options do not say. */
const NOTES: Record<string, string> = {
  init: `It writes agent.ts, package.json, tsconfig.json, .env and .gitignore. After
npm install, npm start opens a chat, with a stand-in model until .env has a key.
Unless this command runs from a clone, it copies Safepoint to vendor/safepoint.`,
  demo: `The scenes run the real runtime with a scripted model, and the command fails if
a scene does not show what it claims. A "prompt" line is what the model was given.
With --inspect and no real model, scripted agents work until Ctrl-C.`,
  serve: "It logs each failed turn, wait for a provider and rejected event to stderr.",
  chat: `In the chat:
  Esc, Ctrl-C     halt a working agent
  Ctrl-D          leave; so does Ctrl-C when the agent is idle
  /queue <text>   force a strategy; also /parallel, /preempt, /cancel and /record
  /approve, /deny, /answer   respond to what waits for you
  /help           list all of these

Without a terminal, or with --json, it sends each line as it arrives, and exits
when all have settled. /approve, /deny and /answer wait until the agent has asked.`,
  send: `Put -- before text that starts with a dash. The options override an envelope's keys.
A timeout does not halt the agent: send the same --id again to go on waiting.`,
  export: "If an agent cannot be read, it fails, and the rest go to <file>.incomplete.",
  doctor: "It fails only if there is no shell. It looks for adb, but for no emulator.",
  chart: `SCXML and Stately code name the guards and actions, and implement none. Every
format lists the effects and events that each action may cause.`,
};

const UPDATES = `each output and delta
{ type: "waiting", approvals, questions, messages } first, if any wait`;
const INSPECTOR = '{ type: "inspector", url }';

/** What a command prints with `--json`. */
const JSON_LINES: Record<string, string> = {
  init: "{ dir, created, kept, unignored, next }",
  demo: `each entry of the timeline, with its scene
{ type: "summary", passed, failed }
${INSPECTOR} with --inspect`,
  serve: `{ type: "ready", kinds, bus }
{ type: "failure", agent, code, message, waiting }
{ type: "reloaded", kinds } or { type: "broken", code, message } with --watch
${INSPECTOR} with --inspect`,
  chat: UPDATES,
  send: "{ id }, or with --wait { id, status, text }",
  interrupt: "{ id }",
  watch: UPDATES,
  history: "each message, oldest first",
  list: "{ address, state, needs } for each agent",
  status: "the agent's status() with its address and needs, or { ok, reasons }",
  approve: "{ callId, name, approved }",
  answer: "{ id, answered }",
  resume: "{ address, resumed }",
  reset: "{ address, reset }",
  delete: "{ address, deleted }",
  export: "the records, or with --out { file, agents }",
  import: "{ imported, skipped }",
  inspect: INSPECTOR,
  chart: `{ name, initial, states, entry, exit, transitions, causes }
{ format, text } with another --format`,
  doctor: "{ part, works } for each part, with a remedy if it does not work",
  eval: `{ type: "summary", model, seed, episodes, complete, settings }, with --compare a difference too
the router's own summary with --router`,
};

const indented = (text: string): string => text.replace(/^/gm, "  ");

export function helpAfter(name: string, examples: readonly string[]): string {
  const json = JSON_LINES[name];
  return [
    `Examples:\n${indented(examples.join("\n"))}`,
    NOTES[name],
    json && `With --json, it prints:\n${indented(json)}`,
  ]
    .flatMap((section) => (section ? `\n${section}` : []))
    .join("\n");
}
