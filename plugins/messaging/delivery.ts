import type { z } from "zod";
import type { AgentDefinition, AgentRef, AlarmResult, PluginRecord } from "../../actors/index.ts";
import { refOf } from "../../base/address.ts";
import { backoff } from "../../base/backoff.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { InboxItem } from "../../base/inbox-item.ts";
import { checkHours } from "../../base/time/recurrence.ts";
import { readOptions } from "../../base/validation.ts";
import { identityOf } from "../identity/index.ts";
import type { InboxAgent } from "./inbox.ts";
import { change, isOpenPrompt, isoNow, isPrompt, mark } from "./inbox.ts";
import { personSchema } from "./messaging.ts";
import type { OutgoingMessage, Transport } from "./transport.ts";
import { TransportError } from "./transport.ts";

const ESCALATE_MS = 300_000;
const SEND_MS = 60_000;
const RETRY = { firstMs: 5000 };
/** An urgent message soon moves on to the next transport, if there is one. */
const ATTEMPTS = { hurried: 2, patient: 10 };

type Delivery = InboxItem["deliveries"][number];

interface Sender {
  agent: InboxAgent;
  definition: AgentDefinition;
  signal: AbortSignal;
}

export async function personOf(
  { messaging }: AgentDefinition,
  agent: AgentRef,
): Promise<z.output<typeof personSchema>> {
  const { person = {} } = messaging ?? {};
  return readOptions(
    "the person",
    personSchema,
    typeof person === "function" ? await person(refOf(agent)) : person,
  );
}

export function record(agent: InboxAgent, id: string, delivery: Omit<Delivery, "at">): void {
  change(agent, id, ({ deliveries }) => ({
    deliveries: [
      ...deliveries.filter(({ transport }) => transport !== delivery.transport),
      { ...delivery, at: isoNow(agent) },
    ],
  }));
}

const isDone = (agent: InboxAgent, item: InboxItem): boolean =>
  item.state === "read" || (isPrompt(item) && (agent.ancestorNotifies || !isOpenPrompt(agent, item)));

/** Takes a message as far as it can go now, and returns when to go on. */
export async function deliver(
  sender: Sender,
  { id, data, at }: PluginRecord<InboxItem> & { at: number },
): Promise<AlarmResult["next"]> {
  const { agent, definition, signal } = sender;
  // Its worker died between sending and recording that.
  for (const each of data.deliveries)
    if (each.status === "sending") record(agent, data.id, { ...each, status: "unconfirmed" });
  if (isDone(agent, data)) return "keep";
  for (;;) {
    const person = await personOf(definition, agent);
    const item = agent.records.get(id)?.data;
    signal.throwIfAborted();
    if (!item) return "delete";
    const step = nextStep(sender, { item, person, now: Math.max(agent.now(), at) });
    const next = "next" in step ? step.next : await attempt(sender, item, step);
    if (next !== undefined) return next;
  }
}

interface Send {
  transport: Transport;
  address: string;
  attempts: number;
  mostAttempts: number;
}

/** The choice of transport: by urgency, presence, preferences and quiet hours. */
function nextStep(
  { agent, definition }: Sender,
  { item, person, now }: { item: InboxItem; person: z.output<typeof personSchema>; now: number },
): Send | Pick<AlarmResult, "next"> {
  const { transports = [], escalateMs = ESCALATE_MS } = definition.messaging ?? {};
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
  if (!next || isDone(agent, item)) return { next: "keep" };

  const gone = item.deliveries.findLast(({ status }) => status !== "failed" && status !== "retrying");
  const reached = gone ?? (person.present && item.deliveries.length === 0 ? item : undefined);
  if (reached && !urgent) return { next: "keep" };
  const escalates = reached ? Date.parse(reached.at) + escalateMs : now;
  if (escalates > now) return { next: escalates };
  const quiet = person.quietHours && checkHours(person.quietHours, now);
  if (!urgent && quiet?.within) return { next: quiet.until };
  return { ...next, mostAttempts: urgent && untried.length > 1 ? ATTEMPTS.hurried : ATTEMPTS.patient };
}

/** Sends once. Returns when to try the same transport again, if it is worth that. */
async function attempt(sender: Sender, item: InboxItem, send: Send): Promise<number | undefined> {
  const { agent, definition, signal } = sender;
  const { transport, address, mostAttempts } = send;
  const delivery = { transport: transport.name, attempts: send.attempts + 1 };
  const message = await toOutgoing(sender, item);
  const from = definition.identity && (await identityOf(definition, agent));
  signal.throwIfAborted();
  record(agent, item.id, { ...delivery, status: "sending" });
  await agent.commit();
  signal.throwIfAborted();
  // The person may have responded meanwhile.
  if (isDone(agent, item)) {
    change(agent, item.id, () => ({ deliveries: item.deliveries }));
    return undefined;
  }
  try {
    const status = await agent.withTimeout({ ms: SEND_MS, signal }, (own) =>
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
    const { code, message: cause } = asSafepointError(error, "transport_failed");
    agent.emit({
      type: "error",
      code,
      message: `Message ${item.id} is ${status} on ${transport.name}. ${cause}`,
    });
    const pause = Math.max(failure?.retryAfterMs ?? 0, backoff(delivery.attempts, RETRY));
    return retries ? agent.now() + pause : undefined;
  }
}

async function toOutgoing({ agent, definition }: Sender, item: InboxItem): Promise<OutgoingMessage> {
  const { id, urgency, title, card } = item;
  const url = definition.messaging?.link?.({ ...refOf(agent), id });
  const attachments = await Promise.all(
    (item.attachments ?? []).map(async ({ name = "attachment", mediaType, ...reference }) => {
      if ("url" in reference) return { name, mediaType, url: reference.url };
      const data = await agent.open(reference);
      if (!data) throw new SafepointError("transport_failed", `The attachment ${name} is not stored.`);
      return { name, mediaType, data };
    }),
  );
  const linked =
    card && url ? { ...card, links: [...(card.links ?? []).slice(0, 4), { label: "Open", url }] } : card;
  return { id, urgency, title, card: linked, text: url ? `${item.text}\n\n${url}` : item.text, attachments };
}
