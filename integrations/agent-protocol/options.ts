import { z } from "zod";
import type { AgentHandle, Envelope, Strategy } from "../../actors/index.ts";
import { type Clock, clockSchema, systemClock } from "../../base/clock.ts";
import { type Logger, loggerSchema } from "../../base/log.ts";
import { readOptions } from "../../base/validation.ts";
import { withClientOptions } from "../../bus/nats/client-options.ts";
import type { ClientOptions } from "../../bus/nats/nats-bus.ts";
import { tokenFor, tokenSchema } from "./names.ts";

/**
 * It also takes the `nats` client's options, as `natsBus` does: `servers`, `token`, `tls` and the rest. A given
 * `connection` is left open. If that has its own inbox prefix, pass `inboxPrefix` too.
 */
export interface AgentProtocolOptions extends ClientOptions {
  /**
   * Each is a micro service of its own. To add agents later, or on other terms, call `serveAgentProtocol` again.
   *
   * `name` ends its subjects, and takes 1 to 63 of `a-z`, `0-9`, `-` and `_`. The default is `<kind>-<name>`, with
   * other characters in hex so that no two agents share one, as in `assistant-pat_40example_2ecom`. A default that
   * would be too long ends in a hash.
   */
  agents: readonly (AgentHandle | { agent: AgentHandle; name?: string; description?: string })[];
  /** The operator or account that the agents are listed under. It takes the same characters as a `name`. */
  owner: string;
  /** Who a caller is to the agent. A type such as `partner` makes its text data. Default: the user. */
  source?: Envelope["source"];
  /** For every prompt. A prompt needs an answer, so `record` is refused. Default: the routing rules choose. */
  strategy?: Exclude<Strategy, "record">;
  /** What a caller may do besides prompting. Only `interrupt` is on by default. */
  allow?: {
    /** Halt or cancel the agent's work, whoever asked for it. An interrupt that is refused still halts. */
    interrupt?: boolean;
    /** Send files with a prompt, as `{ prompt, attachments }`. The media type follows from the file's name. */
    attachments?: boolean;
    /**
     * See and decide the calls that wait for approval in its prompt's turn. Leave it off if approval is your guard
     * against these callers. `yes` or `y` approves. Any other reply refuses, and so does none within `limits.queryMs`
     * or before the stream ends.
     *
     * If several callers share a turn, the first reply decides, and your app can decide too. Only your app decides
     * a sub-agent's call, one too large for a message, and one that needs approval after the stream has ended.
     */
    approvals?: boolean;
    /**
     * See and answer the `ask_user` questions of its prompt's turn, but never a secret one or a sub-agent's. An answer
     * reaches the model as the user's own words, so this is refused with any other `source`.
     *
     * A reply that is blank, malformed or over 20,000 characters gets a new query that says why. After the third, or
     * with no reply in time, the question stays in the in-app inbox. If the turn ends first, the stream stays open for
     * the reply, but does not carry what the agent says next.
     */
    questions?: boolean;
  };
  limits?: {
    /** The size of one request. Default and most: the server's `max_payload`. */
    requestBytes?: number;
    /** Open streams on one endpoint of one agent, in this process. Default: 100. */
    streams?: number;
    /** How long a stream stays open. Then it ends with an error, and the work goes on. Default: 1 hour. */
    streamMs?: number;
    /** The wait for a caller's reply to a query. Default: 5 minutes. */
    queryMs?: number;
    /** How long `close()` lets open streams finish. It then waits up to 5 s to store refusals. Default: 10 s. */
    closeMs?: number;
  };
  /** The time between heartbeats, of a second or more. Default: 30 s. */
  heartbeatMs?: number;
  /** Takes the errors that no caller would show, and the loss and return of the server. A pino logger fits. Default: the console. */
  logger?: Logger;
  clock?: Clock;
}

const handleSchema = z.custom<AgentHandle>(
  (handle) => typeof (handle as Partial<AgentHandle> | undefined)?.ask === "function",
  "expected a handle, from runtime.agent(kind, name)",
);

const offerSchema = z
  .preprocess(
    (offer) => ("agent" in Object(offer) ? offer : { agent: offer }),
    z.strictObject({ agent: handleSchema, name: tokenSchema.optional(), description: z.string().optional() }),
  )
  .transform(({ agent, name, description }) => ({
    agent,
    name: name ?? tokenFor(agent.address),
    description: description ?? `A Safepoint agent of the kind ${agent.address.kind}`,
  }));
export type Offer = z.output<typeof offerSchema>;

const settingsSchema = z
  .object({
    agents: z
      .array(offerSchema)
      .min(1)
      .refine(
        (offers) => new Set(offers.map(({ name }) => name)).size === offers.length,
        "two have one name",
      ),
    owner: tokenSchema,
    source: z.looseObject({ type: z.string().trim().min(1) }).optional(),
    strategy: z.enum(["cancel", "preempt", "queue", "parallel"] satisfies Strategy[]).optional(),
    allow: z
      .strictObject({
        interrupt: z.boolean().default(true),
        attachments: z.boolean().default(false),
        approvals: z.boolean().default(false),
        questions: z.boolean().default(false),
      })
      .prefault({}),
    limits: z
      .strictObject({
        requestBytes: z.int().positive().optional(),
        streams: z.int().positive().default(100),
        streamMs: z.int().positive().default(3_600_000),
        queryMs: z.int().positive().default(300_000),
        closeMs: z.int().min(0).default(10_000),
      })
      .prefault({}),
    heartbeatMs: z.int().min(1000).default(30_000),
    logger: loggerSchema.optional(),
    clock: clockSchema.optional(),
  })
  .refine(({ source, allow }) => !allow.questions || (source?.type ?? "user") === "user", {
    path: ["allow", "questions"],
    message: "a reply would reach the model as the user's own words. Drop either this or source",
  });
export type Settings = Omit<z.output<typeof settingsSchema>, "logger" | "clock"> & {
  logger?: Logger;
  clock: Clock;
};

const placeSchema = withClientOptions({});

/** Separates our own settings, with their defaults filled in, from the `nats` client's. */
export function readProtocolOptions(options: AgentProtocolOptions): {
  settings: Settings;
  client: ClientOptions;
} {
  const settings = readOptions("serveAgentProtocol", settingsSchema, options);
  const client = Object.fromEntries(
    Object.entries(options).filter(([key]) => !(key in settingsSchema.shape)),
  );
  readOptions("serveAgentProtocol", placeSchema, client);
  // The schemas return copies, whose methods would lose their `this`.
  const { logger, clock = systemClock } = options;
  return { settings: { ...settings, logger, clock }, client };
}
