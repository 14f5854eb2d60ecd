import { defineTool, timerTools } from "safepoint";
import { z } from "zod";
import { deferred } from "../support/deferred.ts";

export const KIND = "test";
const KINDS = [KIND];
export const ROOTS = ["ann", "bob"];

/** The world of the history that is being played. Tools are defined once, because that is slow. */
let world;

const input = z.object({ request: z.number(), stubborn: z.boolean() });

/** A tool that runs until a move ends it. */
const tool = (name, flags) =>
  defineTool({
    name,
    description: name,
    input,
    ...flags,
    run({ request, stubborn }, context) {
      const run = { name, context, process: world.host.process, ...deferred() };
      if (world.halted) world.fault(`${name} started in a halted agent`);
      if (!flags.readOnly) checkStart(run, world.provider.requests[request]);
      if (!stubborn) context.signal.addEventListener("abort", () => run.reject(new Error("stopped")));
      world.runs.push(run);
      return run.promise;
    },
  });

/** A tool that changes things starts once, in a turn, with its approval, and past no message that might object. */
function checkStart({ name, context: { callId, address } }, request) {
  const { fault, runs, callers } = world;
  world.count("starts");
  if (runs.some(({ context }) => context.callId === callId)) fault(`${name} ran twice`);
  if (request.purpose !== "turn") fault(`${name} ran outside the turn`);
  if (name === "pay" && !callers.approved.has(callId)) fault("pay ran without its approval");
  if (name === "pay") world.count("approved calls");
  const read = request.messages.map(({ text }) => text).join("\n");
  // While a secret is asked for, a note stands in a message's place.
  let notes = read.split("has withheld this message").length - 1;
  // An approval outranks what the person wrote before it.
  const since = callers.sent.slice(callers.approved.get(callId) ?? 0);
  for (const { to, text, routed, stored, cleared, forgettable } of since) {
    if (
      to === address.name &&
      routed &&
      stored &&
      !cleared &&
      !forgettable &&
      !read.includes(text) &&
      notes-- <= 0
    )
      fault(`${name} passed ${text}`);
  }
}

const file = defineTool({
  name: "file",
  description: "Stores a file.",
  idempotent: true,
  run: (_, { attach, callId }) => attach({ mediaType: "text/plain", data: Buffer.from(callId) }),
});
const delegate = defineTool({
  name: "delegate",
  description: "Awaits two children.",
  idempotent: true,
  run: (_, { spawn }) => Promise.all([1, 2].map(() => spawn({ agent: KIND, task: "Help." }))),
});
const [look, act, job] = [
  tool("look", { readOnly: true }),
  tool("act", { sequence: "work" }),
  tool("job", { background: true, sequence: "work" }),
];
const more = [tool("pay", { needsApproval: true, sequence: "work" }), file, ...timerTools()];

/** What a deploy changes: a schedule comes and changes, and a tool goes or changes its flags. */
const daily = (content) => [{ name: "daily", cron: "0 12 * * *", content }];
const VERSIONS = [
  { tools: [look, act, job] },
  { tools: [look, act], schedules: daily("<schedule 1>") },
  { tools: [look, tool("act", { background: true }), job], schedules: daily("<schedule 2>") },
];

function messagingIn(process) {
  async function send({ id }) {
    if (process.dead) return deferred().promise;
    if (world.delivered.has(id)) world.fault("a message reached the person twice");
    world.delivered.add(id);
    world.count("messages to the person");
    return "sent";
  }
  return { transports: [{ name: "post", send }], person: () => ({ addresses: { post: "home" } }) };
}

export function definitionFor(current, process, version) {
  world = current;
  const { thinking, subagents, plugins } = world.settings;
  const { tools, schedules } = VERSIONS[version];
  return {
    name: KIND,
    model: process.model,
    thinking,
    schedules,
    tools: [...tools, ...(subagents ? [delegate] : []), ...(plugins ? more : [])],
    ...(subagents && { subagents: KINDS }),
    ...(plugins && { messaging: messagingIn(process), peers: ROOTS.map((name) => ({ kind: KIND, name })) }),
  };
}

/** The arguments that the model writes for a call. */
export function inputFor(name, request, { pick, place }) {
  const earlier = request.messages.flatMap(({ calls = [] }) => calls);
  const task = earlier.at(-1 - (pick % 2))?.id ?? "none";
  const peer = world.settings.plugins ? `${KIND}/bob` : task;
  const inputs = {
    spawn_agent: { agent: KIND, task: "Help." },
    message_agent: { agent: ["parent", task, peer][pick % 3], message: "Hi." },
    set_timer: { in: ["2s", "10s", "30m"][pick % 3], note: `<timer ${request.index}.${place}>` },
    send_notification: { title: "News", text: "News.", urgency: pick % 2 ? "urgent" : "normal" },
    ask_user: { question: "Which?", secret: pick % 2 === 1 },
  };
  return inputs[name] ?? { request: request.index, stubborn: pick > 3, task };
}
