import { createHash } from "node:crypto";
import { z } from "zod";
import type { Envelope, PluginHost } from "../../actors/index.ts";
import type { Address, AgentKey } from "../../base/address.ts";
import { addressOf, addressSchema, keyOf, kindSchema, PLAIN_NAME } from "../../base/address.ts";
import { backoff } from "../../base/backoff.ts";
import { sleep, within } from "../../base/clock.ts";
import { asSafepointError, hasCode, messageOf, SafepointError } from "../../base/error.ts";
import { FROM_CHANNEL } from "../../base/from-channel.ts";
import { clip, quote, toText } from "../../base/text.ts";
import { functionSchema } from "../../base/validation.ts";
import { agentsAt } from "../identity/index.ts";
import { subscribersTo } from "../subscriptions/index.ts";
import { addresseesOf } from "./addressees.ts";
import { attentionOf, attentionShape } from "./attention.ts";
import type { Channel, ChannelEvent, ChannelLink } from "./channel.ts";

const RETRY = { firstMs: 1000, maxMs: 60_000 };

/** The runtime goes on without a channel that takes longer. */
const TIMEOUT_MS = { started: 30_000, stopped: 5000 };

export const channelsSchema = z
  .array(
    z.object({
      name: z.string().regex(PLAIN_NAME, 'expected letters, digits, "_" and "-"'),
      to: z.union([addressSchema, functionSchema], "expected { kind, name }, or a function").optional(),
      metadata: z
        .union([z.record(z.string(), z.unknown()), functionSchema], "expected an object, or a function")
        .optional(),
      filter: functionSchema.optional(),
      urgent: functionSchema.optional(),
      ...attentionShape,
      description: z.string().optional(),
      plugins: z.array(z.object({ name: kindSchema })).optional(),
      run: functionSchema,
    }),
  )
  .refine(
    (all) => new Set(all.map(({ name }) => name)).size === all.length,
    "two channels have one name; give each its own",
  );

type Host = Pick<PluginHost, "agent" | "shared" | "clock" | "signal" | "limitsOf" | "report">;

/** Keeps a channel running until the host's signal aborts. `started` resolves at its first `ready()` or failure. */
export function runChannel(channel: Channel, host: Host) {
  const { shared, clock, signal } = host;
  const group = `channel ${channel.name}`;
  const report = (thrown: unknown): void => {
    const { code, message } = asSafepointError(thrown, "channel_failed");
    host.report(
      new SafepointError(code, `The channel ${channel.name} has a fault. ${message}`, { cause: thrown }),
    );
  };
  /** Why it is not listening. */
  let fault: unknown = "It has not started yet.";
  let start: { resolve(): void; reject(error: unknown): void } | undefined;
  const started = new Promise<void>((resolve, reject) => {
    start = { resolve, reject };
  });
  const hasStarted = (): void => {
    start?.resolve();
    start = undefined;
  };

  async function supervise(): Promise<void> {
    for (let failures = 1; !signal.aborted; failures++) {
      // A signal for each run, so that whatever a failed one has left behind is stopped.
      const run = new AbortController();
      signal.addEventListener("abort", () => run.abort(), { signal: run.signal });
      const began = clock.now();
      const link: ChannelLink = {
        signal: run.signal,
        clock,
        report,
        ready() {
          if (run.signal.aborted) return;
          fault = undefined;
          hasStarted();
        },
        down(cause) {
          if (!run.signal.aborted) fault = cause ?? "It has lost its source.";
        },
        deliver: (event) => deliver(channel, event, { ...host, report }),
        isDeclared: async (email) => (await agentsAt(host, email)).length > 0,
        agent: host.agent,
        state: {
          get: async (key) => shared.get(group, key),
          set: async (key, value) => shared.set(group, key, value),
          values: async () => shared.values(group),
        },
      };
      const failure = await Promise.resolve()
        .then(() => channel.run(link))
        .then(
          () => new Error("It has stopped by itself."),
          (error: unknown) => error,
        );
      run.abort();
      fault = failure ?? "It has failed.";
      if (start && hasCode(failure, "invalid_config")) return start.reject(failure);
      hasStarted();
      if (signal.aborted) return;
      report(failure);
      if (clock.now() - began > RETRY.maxMs) failures = 1;
      await sleep(clock, backoff(failures, RETRY), signal).catch(() => {});
    }
  }
  const stopped = supervise();
  const inTime = async (what: keyof typeof TIMEOUT_MS, work: Promise<void>): Promise<void> => {
    if (!(await within(TIMEOUT_MS[what], work)))
      report(new Error(`It has not ${what} within ${TIMEOUT_MS[what] / 1000} s.`));
  };
  const problem = () =>
    fault === undefined
      ? undefined
      : {
          code: "channel_failed" as const,
          message: `The channel ${channel.name} is down. ${messageOf(fault)}`,
        };
  return { started: inTime("started", started), stop: () => inTime("stopped", stopped), problem };
}

async function deliver(channel: Channel, event: ChannelEvent, host: Host): Promise<void> {
  if (channel.filter && !(await channel.filter(event))) return;
  const [address, metadata, urgent, { strategy, ...attention }, subscribers, senders] = await Promise.all([
    typeof channel.to === "function" ? channel.to(event) : channel.to,
    typeof channel.metadata === "function" ? channel.metadata(event) : channel.metadata,
    channel.urgent?.(event),
    attentionOf(channel, event, host.report),
    subscribersTo(host, channel.name, event),
    event.parties?.from ? agentsAt(host, event.parties.from) : undefined,
  ]);
  const isTenants = ({ name }: Address): boolean =>
    event.tenant === undefined || `${name}/`.startsWith(`${event.tenant}/`);
  if (address && typeof channel.to === "function" && !isTenants(address)) {
    const problem = `An event of the tenant ${quote(event.tenant ?? "")} was routed to ${quote(address.name)}. Its agents' names must be the tenant's, or start with it and "/".`;
    throw new SafepointError("invalid_event", problem);
  }
  const routed = address && (typeof channel.to === "function" ? chosenKey(address) : keyOf(address));
  // Any letter case, since the envelope's reader takes any.
  const context = Object.entries(event.context ?? {}).filter(([key]) => !/^(priority|target)$/i.test(key));
  const envelope: Envelope = {
    id: `${channel.name}:${createHash("sha256").update(event.id).digest("base64url").slice(0, 32)}`,
    channel: channel.name,
    source: event.source,
    content: isBlank(event.content) ? "(empty)" : event.content,
    context: Object.fromEntries(urgent ? [...context, ["priority", "urgent"]] : context),
    attachments: event.attachments,
    strategy: urgent ? undefined : strategy,
    ...attention,
    metadata,
    ...{ [FROM_CHANNEL]: true },
  };
  // An agent that is found in two ways gets both, since either may be stale. It drops the second as a repeat.
  const ways = [
    ...(routed ? [{ agent: routed }] : await addresseesOf(event.parties?.to ?? [], host)),
    ...subscribers
      .filter((agent) => agent !== routed && isTenants(addressOf(agent)))
      .map((agent) => ({ agent, subscribed: true })),
  ];
  await Promise.all(
    ways
      .filter(({ agent }) => !senders?.includes(agent))
      .map(({ agent, ...way }) => send(host, addressOf(agent), { ...envelope, ...way })),
  );
}

/**
 * A `to` function often takes the name from the event, such as a mail's thread. No retry would mend a bad one, and a
 * source that keeps its order would be blocked for good.
 */
function chosenKey(address: Address): AgentKey {
  try {
    return keyOf(address);
  } catch (cause) {
    if (!kindSchema.safeParse(address.kind).success) throw cause;
    const problem = `An event was dropped, because its channel's \`to\` gave a bad name. ${messageOf(cause)}`;
    throw new SafepointError("invalid_event", problem, { cause });
  }
}

const isBlank = (content: unknown): boolean =>
  typeof content === "string" ? !content.trim() : (content ?? null) === null;

/** Content that is too large or too deep for one event goes as clipped text, since its source cannot change it. */
async function send(host: Host, { kind, name }: Address, envelope: Envelope): Promise<unknown> {
  const agent = host.agent(kind, name);
  const { eventBytes } = host.limitsOf(kind);
  const sendClipped = (): Promise<unknown> =>
    agent.send({ ...envelope, content: clip(toText(envelope.content), Math.floor(eventBytes / 8)) });
  const attachments = envelope.attachments?.map((each) => ({ ...each, data: undefined }));
  // Room is left for the headers of a NATS message.
  if (Buffer.byteLength(toText({ ...envelope, attachments })) > 0.95 * eventBytes) return sendClipped();
  return agent.send(envelope).catch((error: unknown) => {
    if (hasCode(error, "invalid_event")) return sendClipped();
    throw error;
  });
}
