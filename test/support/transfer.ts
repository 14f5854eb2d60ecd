// An agent with one of everything that an export carries, for the tests of export and import and for their fixture.
import { createRuntime, defineTool, timerTools } from "safepoint";
import { manualClock, scriptedModel } from "safepoint/simulator";

export const START = Date.UTC(2030, 0, 1);
export const HOUR = 3_600_000;

const call = (name, input = {}) => ({ calls: [{ name, input }] });

/** A message such as `do pay {}` has the model make that call. It answers all else with what it last read. */
function script({ messages }) {
  const { role, text } = messages.at(-1);
  const [, name, input] = (role === "user" && /^do (\w+) (.*)$/m.exec(text)) || [];
  return name ? call(name, JSON.parse(input)) : `Read: ${text.slice(0, 300)}`;
}

export const notes = {
  name: "notes",
  commands: { add: (text, { records }) => records.put({ id: `note${records.list().length}`, data: text }) },
  queries: { all: (_, records) => records.map(({ data }) => data) },
};

/** A worker for the kinds `assistant` and `researcher`. `paid` has an item for each run of the tool `pay`. */
export async function worker(bus, { at = START, ...changes } = {}) {
  const [paid, logged, clock] = [[], [], manualClock(at)];
  const pay = defineTool({
    name: "pay",
    description: "Pays.",
    needsApproval: true,
    run: (_, { address }) => `Payment ${paid.push(address.kind)}.`,
  });
  const subscribe = defineTool({
    name: "subscribe",
    description: "Subscribes.",
    run: (_, { subscriptions }) => subscriptions.connect("news"),
  });
  const model = scriptedModel(script);
  const assistant = {
    name: "assistant",
    model,
    router: false,
    identity: { email: "ada@example.com" },
    channels: ["news"],
    plugins: [notes],
    subagents: ["researcher"],
    tools: [pay, subscribe, ...timerTools({ timezone: "UTC" })],
    ...changes,
  };
  const runtime = await createRuntime({
    agents: [assistant, { name: "researcher", model, router: false, tools: [pay] }],
    bus,
    clock,
    limits: { closeMs: 0 },
    logger: { error: ({ err }) => logged.push(err) },
  });
  return { runtime, alice: runtime.agent("assistant", "alice"), model, clock, paid, logged };
}

/** Leaves her with a file, a note, a subscription, a timer in an hour, and a sub-agent that waits for an approval. */
export async function live(alice, until) {
  const attachments = [{ name: "list.txt", mediaType: "text/plain", data: Buffer.from("Buy milk.") }];
  await alice.ask({ id: "first", content: "Hello.", metadata: { plan: "gold" }, attachments });
  await alice.command(notes, "add", "Likes tea.");
  await alice.ask("do subscribe {}");
  await alice.ask('do set_timer {"in":"1h","note":"Stretch."}');
  await alice.ask('do spawn_agent {"agent":"researcher","task":"do pay {}"}');
  await until(async () => (await alice.status()).calls.some(({ approval }) => approval));
}

export async function all(records) {
  const list = [];
  for await (const record of records) list.push(record);
  return list;
}
