import { once } from "node:events";
import type { z } from "zod";
import type { Agent } from "../../actors/agent/agent.ts";
import { emitError } from "../../actors/agent/complain.ts";
import { resolveOption } from "../../actors/dynamic-options.ts";
import {
  type ChoreType,
  choresOf,
  dropChore,
  putChore,
  retryAfter,
  type Sequel,
} from "../../actors/plugin/records.ts";
import { BLOB_NAME } from "../../base/attachment.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import { type InboxItem, inboxItemSchema, messageDraftSchema } from "../../base/inbox-item.ts";
import { checkHours } from "../../base/time/recurrence.ts";
import { explain, readOptions } from "../../base/validation.ts";
import { personSchema } from "./messaging.ts";
import { type OutgoingMessage, type Transport, TransportError } from "./transport.ts";

const ESCALATE_MS = 300_000;
const SEND_MS = 60_000;
const FIRST_RETRY_MS = 5000;

/** An urgent message soon moves on to the next transport, if there is one. */
const ATTEMPTS = { hurried: 2, patient: 10 };

type Delivery = InboxItem["deliveries"][number];

export async function personOf(agent: Agent): Promise<z.output<typeof personSchema>> {
  const { person = {} } = agent.definition.messaging ?? {};
  return readOptions(
    "the person",
    personSchema,
    typeof person === "function" ? await person(agent.ref()) : person,
  );
}

/** Checks a message while its writer can still mend it. */
export async function readDraft(
  agent: Agent,
  message: unknown,
): Promise<z.output<typeof messageDraftSchema>> {
  const refuse = (problem: string): never => {
    throw new SafepointError("invalid_request", problem);
  };
  if (!agent.definition.messaging) refuse("The agent's definition has no `messaging`.");
  const { data, error } = messageDraftSchema.safeParse(message);
  if (!data) return refuse(`Bad message. ${explain(error)}`);
  for (const each of data.attachments ?? []) {
    const stored =
      !("blob" in each) || (BLOB_NAME.test(each.blob) && (await agent.bus.getBlob(agent.key, each.blob)));
    if (!stored)
      refuse(`There is no attachment ${JSON.stringify(each)}. Give its blob exactly as you saw it.`);
  }
  return data;
}

/** Puts a message in the inbox, and starts its delivery. With an id that is there already, it does nothing. */
export function tell(agent: Agent, id: string, draft: z.output<typeof messageDraftSchema>): void {
  const items = choresOf(agent, messageChore);
  if (items.some(({ data }) => data.id === id)) return;
  const done = items.filter(({ when, data }) => when === "never" && !isOpenQuestion(agent, data));
  for (const old of done.slice(0, Math.max(items.length + 1 - agent.limits.inboxItems, 0)))
    dropChore(agent, old.id);
  const data: InboxItem = { ...draft, id, at: isoNow(agent), state: "sent", deliveries: [] };
  putChore(agent, messageChore, { id: `message:${id}`, when: "now", data });
  agent.journal.publish({ type: "outgoing", message: data });
}

/** Changes a message, and tells listeners. Its delivery finds the change at its next step. */
function change(agent: Agent, id: string, changes: (item: InboxItem) => Partial<InboxItem>): void {
  const [chore] = choresOf(agent, messageChore, `message:${id}`);
  if (!chore) return;
  const data = { ...chore.data, ...changes(chore.data) };
  if (JSON.stringify(data) === JSON.stringify(chore.data)) return;
  putChore(agent, messageChore, { ...chore, data });
  agent.journal.publish({ type: "outgoing", message: data });
}

export function mark(agent: Agent, id: string, state: "delivered" | "read"): void {
  change(agent, id, (item) => (item.state === "read" ? {} : { state }));
}

function record(agent: Agent, id: string, delivery: Omit<Delivery, "at">): void {
  change(agent, id, ({ deliveries }) => ({
    deliveries: [
      ...deliveries.filter(({ transport }) => transport !== delivery.transport),
      { ...delivery, at: isoNow(agent) },
    ],
  }));
}

const isoNow = (agent: Agent): string => new Date(agent.clock.now()).toISOString();

const isOpenQuestion = (agent: Agent, { id, question }: InboxItem): boolean =>
  question !== undefined && agent.context().calls.some((call) => call.id === id && call.task === "running");

const isDone = (agent: Agent, item: InboxItem): boolean =>
  item.state === "read" || (item.question !== undefined && !isOpenQuestion(agent, item));

export const messageChore: ChoreType<InboxItem> = {
  name: "message",
  schema: inboxItemSchema,
  outlivesTask: true,
  errorCode: "transport_failed",
  afterFailure: (agent, { at }) => retryAfter(agent, Date.parse(at)) ?? "never",
  async run(agent, { id, data, due = 0 }, signal) {
    // Its owner died between sending and recording that.
    for (const each of data.deliveries)
      if (each.status === "sending") record(agent, data.id, { ...each, status: "unconfirmed" });
    if (isDone(agent, data)) return { when: "never" };
    for (;;) {
      const person = await personOf(agent);
      const item = choresOf(agent, messageChore, id)[0]?.data;
      signal.throwIfAborted();
      if (!item) return {};
      const step = nextStep(agent, { item, person, now: Math.max(agent.clock.now(), due) });
      if ("when" in step) return step;
      const retryAt = await attempt(agent, item, step, signal);
      if (retryAt !== undefined) return { when: retryAt };
    }
  },
};

interface Send {
  transport: Transport;
  address: string;
  attempts: number;
  mostAttempts: number;
}

/** The choice of transport: by urgency, presence, preferences and quiet hours. */
function nextStep(
  agent: Agent,
  { item, person, now }: { item: InboxItem; person: z.output<typeof personSchema>; now: number },
): Send | Required<Pick<Sequel<InboxItem>, "when">> {
  const { transports = [], escalateMs = ESCALATE_MS } = agent.definition.messaging ?? {};
  const urgent = item.urgency === "urgent";
  const preferred =
    person.prefer[item.urgency] ?? (item.urgency === "low" ? [] : transports.map(({ name }) => name));
  const untried = preferred.flatMap((name) => {
    const transport = transports.find((each) => each.name === name);
    const address = person.addresses[name];
    const tried = item.deliveries.find((each) => each.transport === name);
    return transport && address && (!tried || tried.status === "retrying")
      ? { transport, address, attempts: tried?.attempts ?? 0 }
      : [];
  });
  const [next] = untried;
  if (!next || isDone(agent, item)) return { when: "never" };

  const gone = item.deliveries.findLast(({ status }) => status !== "failed" && status !== "retrying");
  const reached = gone ?? (person.present && item.deliveries.length === 0 ? item : undefined);
  if (reached && !urgent) return { when: "never" };
  const escalates = reached ? Date.parse(reached.at) + escalateMs : now;
  if (escalates > now) return { when: escalates };
  const quiet = person.quietHours && checkHours(person.quietHours, now);
  if (!urgent && quiet?.within) return { when: quiet.until };
  return { ...next, mostAttempts: urgent && untried.length > 1 ? ATTEMPTS.hurried : ATTEMPTS.patient };
}

/** Sends once. Returns when to try the same transport again, if it is worth that. */
async function attempt(
  agent: Agent,
  item: InboxItem,
  send: Send,
  signal: AbortSignal,
): Promise<number | undefined> {
  const { transport, address, mostAttempts } = send;
  const delivery = { transport: transport.name, attempts: send.attempts + 1 };
  const message = await toOutgoing(agent, item);
  const from = agent.definition.identity && {
    ...(await resolveOption(agent.definition, "identity", agent.ref)),
  };
  signal.throwIfAborted();
  record(agent, item.id, { ...delivery, status: "sending" });
  await agent.journal.sync();
  signal.throwIfAborted();
  try {
    const status = await sendInTime(agent, signal, (own) =>
      transport.send(message, { address, ...(from && { from }), signal: own }),
    );
    signal.throwIfAborted();
    record(agent, item.id, { ...delivery, status: status === "delivered" ? status : "sent" });
    if (status === "delivered") mark(agent, item.id, status);
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    const failure = error instanceof TransportError ? error : undefined;
    const retries = failure?.outcome === "retry" && delivery.attempts < mostAttempts;
    const status = retries ? "retrying" : failure && failure.outcome !== "unknown" ? "failed" : "unconfirmed";
    record(agent, item.id, { ...delivery, status });
    emitError(
      agent,
      asSafepointError(error, "transport_failed"),
      `Message ${item.id} is ${status} on ${transport.name}.`,
    );
    const pause = Math.max(failure?.retryAfterMs ?? 0, FIRST_RETRY_MS * 2 ** send.attempts);
    return retries ? agent.clock.now() + pause : undefined;
  }
}

/** A transport that hangs, or ignores its signal, must not hold up the next. */
async function sendInTime<Result>(
  agent: Agent,
  ended: AbortSignal,
  send: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const stop = (): void => controller.abort(new Error(`It gave no answer within ${SEND_MS / 1000} s.`));
  const cancel = agent.clock.after(SEND_MS, stop);
  ended.addEventListener("abort", stop);
  try {
    const late = once(controller.signal, "abort").then(() => Promise.reject(controller.signal.reason));
    return await Promise.race([late, send(controller.signal)]);
  } finally {
    cancel();
    ended.removeEventListener("abort", stop);
  }
}

async function toOutgoing(agent: Agent, item: InboxItem): Promise<OutgoingMessage> {
  const { id, urgency, title, card } = item;
  const url = agent.definition.messaging?.link?.({ ...agent.ref(), id });
  const attachments = await Promise.all(
    (item.attachments ?? []).map(async ({ name = "attachment", mediaType, ...reference }) => {
      if ("url" in reference) return { name, mediaType, url: reference.url };
      const data = await agent.bus.getBlob(agent.key, reference.blob);
      if (!data) throw new SafepointError("transport_failed", `The attachment ${name} is not stored.`);
      return { name, mediaType, data };
    }),
  );
  const linked =
    card && url ? { ...card, links: [...(card.links ?? []).slice(0, 4), { label: "Open", url }] } : card;
  return { id, urgency, title, card: linked, text: url ? `${item.text}\n\n${url}` : item.text, attachments };
}
