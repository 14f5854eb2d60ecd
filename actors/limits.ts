import { z } from "zod";

/** Every limit has a finite default. Set them on the runtime, or on one kind of agent. */
export interface Limits {
  /** The size of one event's body. A larger one is rejected. Default: 1 MiB. */
  eventBytes: number;
  /** The size of one attachment given to `send` as bytes. Default: 20 MiB. */
  attachmentBytes: number;
  /** The size of an agent's metadata, as JSON. An event that would exceed it is rejected. Default: 16 KiB. */
  metadataBytes: number;
  /**
   * Events appended at one safe point. The rest wait for the next, unless an interrupt follows them. Those with
   * `waitMs` do not count. Default: 100.
   */
  batchSize: number;
  /** Events that wait in memory. The rest wait in the inbox. Default: 1,000. */
  queueSize: number;
  /**
   * The size of the events that wait in memory. The rest wait in the inbox. Default: 8 MiB.
   *
   * It also bounds the trajectory. While that is this much over the model's window, an event that a cancel has
   * overtaken, or that is only recorded, enters it cut to 500 characters, and any other cut to `resultChars`. At four
   * times as much, an event that a halt has overtaken settles as `interrupted` without entering it.
   *
   * A seed may be this large. A fork copies up to four times as much history, and a rewind to a summarised event
   * rebuilds the conversation from this much of it, without reasoning or tools' images.
   */
  queueBytes: number;
  /** The newest ids that an agent remembers, to drop an event that repeats one. Default: 10,000. */
  rememberedIds: number;
  /**
   * Model calls in a row with no reply and no new event. Then the turn fails. Default: 100.
   *
   * A background tool whose tasks have failed this often in a row is not started again until a new event comes from
   * outside, and there is a `step_limit` error. One such failure is forgotten every ten minutes.
   */
  stepsPerTurn: number;
  /** Side sessions at once. Then a `parallel` event queues. Default: 4. */
  sideSessions: number;
  /** Model calls in one side session, whose event then queues, or in one wait. Default: 8. */
  sideSteps: number;
  /** With continuous thinking, the tokens that the model may write in one wait. Default: 1,000. */
  aheadTokens: number;
  /** How long tools run before it starts to think ahead. Default: 500 ms. */
  aheadMs: number;
  /** Characters of a tool's result that the model gets. It gets both ends of a longer one. Default: 50,000. */
  resultChars: number;
  /** The model's window. The old part of the trajectory is summarised as it nears this. Default: 128,000. */
  contextTokens: number;
  /** Levels of sub-agents below a root. A deeper spawn fails. Default: 4. */
  depth: number;
  /** One agent's children at work at once. Further ones wait their turn. Default: 10. */
  children: number;
  /**
   * Messages between agents in one chain. The next is refused, with a `hop_limit` error. A user's message starts a new
   * chain, and spawns and reports do not count. Default: 10.
   */
  hops: number;
  /** Times in a row that an agent is resumed after its worker died. Then it is parked. Default: 5. */
  recoveries: number;
  /** The records that one plugin may keep for one agent. Then `records.put` throws. Default: 10,000. */
  records: number;
  /** The timers that one agent may set. Default: 100. */
  timers: number;
  /**
   * The messages to its person that an agent's in-app inbox keeps. The oldest that is done with makes room. Default:
   * 100.
   */
  inboxItems: number;
  /** One call of a hook, or of a plugin's `admit`. For `beforeTool` it covers all plugins together. Default: 30 s. */
  hookMs: number;
  /** The wait for an approval. Then the call is closed as never started. Default: 7 days. */
  approvalMs: number;
  /** One model call, with its retries and its wait for a slot. Default: 1 hour. */
  modelMs: number;
  /** The router's verdict. Then the message queues. Default: 10 s. */
  routerMs: number;
  /** The router's answer, with its reasoning. Default: 512. */
  routerTokens: number;
  /** A foreground tool that sets no `timeoutMs`; also the wait for an aborted one. Default: 10 minutes. */
  toolMs: number;
  /** A background tool that sets no `timeoutMs`, or a sub-agent from when it was asked for. Default: 24 hours. */
  taskMs: number;
  /** From a cancel to its `stopped` output, if some work has not ended. Default: 5 s. */
  graceMs: number;
  /** How long `close()` lets tools run. Default: 10 s. */
  closeMs: number;
  /** How long an agent at rest stays in memory, unless 500 others come to rest on its worker first. Default: 10 s. */
  idleMs: number;
}

const SECOND = 1000;
const HOUR = 3600 * SECOND;

const DEFAULT_LIMITS: Limits = {
  eventBytes: 2 ** 20,
  attachmentBytes: 20 * 2 ** 20,
  metadataBytes: 16 * 2 ** 10,
  batchSize: 100,
  queueSize: 1000,
  queueBytes: 8 * 2 ** 20,
  rememberedIds: 10_000,
  stepsPerTurn: 100,
  sideSessions: 4,
  sideSteps: 8,
  aheadTokens: 1000,
  aheadMs: 500,
  resultChars: 50_000,
  contextTokens: 128_000,
  depth: 4,
  children: 10,
  hops: 10,
  recoveries: 5,
  records: 10_000,
  timers: 100,
  inboxItems: 100,
  hookMs: 30 * SECOND,
  approvalMs: 7 * 24 * HOUR,
  modelMs: HOUR,
  routerMs: 10 * SECOND,
  routerTokens: 512,
  toolMs: 600 * SECOND,
  taskMs: 24 * HOUR,
  graceMs: 5 * SECOND,
  closeMs: 10 * SECOND,
  idleMs: 10 * SECOND,
};

const MAY_BE_ZERO = new Set([
  "sideSessions",
  "aheadTokens",
  "aheadMs",
  "depth",
  "hops",
  "recoveries",
  "graceMs",
  "closeMs",
  "idleMs",
]);

export const limitsSchema = z.strictObject(
  Object.fromEntries(
    Object.keys(DEFAULT_LIMITS).map((name) => [
      name,
      z
        .int()
        .min(MAY_BE_ZERO.has(name) ? 0 : 1)
        .optional(),
    ]),
  ),
);

/** The defaults under each layer of settings in turn. */
export function resolveLimits(...layers: (Partial<Limits> | undefined)[]): Limits {
  const given = layers
    .flatMap((layer) => Object.entries(layer ?? {}))
    .filter(([, value]) => value !== undefined);
  return { ...DEFAULT_LIMITS, ...Object.fromEntries(given) };
}
