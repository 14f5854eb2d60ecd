import { randomUUID } from "node:crypto";
import { createActor } from "xstate";
import { z } from "zod";
import type { AgentHandle, PluginHost } from "../../actors/index.ts";
import { callChart } from "../../machines/call/chart.ts";
import type { CallEffect, LineAction, Speech } from "../../machines/call/context.ts";
import type { LineEvent } from "../../machines/call/line-event.ts";
import type { CallOutcome, CallRef, Line } from "./carrier.ts";
import { LineWriter } from "./line-writer.ts";
import {
  asJson,
  CHECKPOINTS,
  type CommandBody,
  HEARTBEAT_MS,
  type News,
  newsSchema,
  PLUGIN,
  saidSchema,
} from "./protocol.ts";
import { hideReadBack } from "./read-back.ts";
import { Replies } from "./replies.ts";
import { newKeyPair, unseal } from "./seal.ts";

/** Each partial sentence is a message on the bus. */
const PARTIAL_EVERY_MS = 400;

const checkpointSchema = z.object({
  after: z.string(),
  said: saidSchema,
  playing: z
    .object({
      type: z.literal("reply"),
      id: z.string(),
      text: z.string(),
      complete: z.boolean(),
      from: z.int(),
      played: z.int().optional(),
    })
    .nullable(),
});

type SessionCommand = "connected" | "turn" | "heartbeat" | "filler" | "done" | "closed";
type EffectOf<Type extends CallEffect["type"]> = Extract<CallEffect, { type: Type }>;

/** Runs `callChart` for one line, on the worker that has its connection. The agent may run on any other. */
export class Session {
  readonly #id = randomUUID();
  readonly #keys = newKeyPair();
  readonly #chart = createActor(callChart);
  readonly #replies = new Replies();
  readonly #following = new AbortController();
  readonly #timers = new Map<string, () => void>();
  /** Those that have gone out on this line. */
  readonly #secrets: string[] = [];
  readonly #host: PluginHost;
  readonly #call: CallRef & { transfer?: CallOutcome | undefined };
  readonly #line: Line;
  readonly #agent: AgentHandle;
  readonly #writer: LineWriter;
  /** The line's events, until the chart has its checkpoint. */
  #early: LineEvent[] | undefined = [];
  /** The id of the newest turn: this session's, or at first that of the checkpoint. */
  #turn: string | undefined;
  #lastPartialAt = Number.NEGATIVE_INFINITY;
  #isAccepted = false;

  constructor(host: PluginHost, call: CallRef & { transfer?: CallOutcome | undefined }, line: Line) {
    this.#host = host;
    this.#call = call;
    this.#line = line;
    this.#agent = host.agent(host.kind, call.reference);
    this.#writer = new LineWriter(host, call.id);
    this.#chart.on("*", (effect) => this.#effects[effect.type](effect as never));
    this.#chart.subscribe({ error: (error) => this.#fail(error) });
    this.#run().catch((error: unknown) => this.#fail(error));
  }

  readonly hear = (event: LineEvent): void => {
    if (event.type === "interrupted") this.#writer.dropUnsent();
    if (this.#early) this.#early.push(event);
    else this.#chart.send(event);
  };

  async #run(): Promise<void> {
    const outputs = this.#agent.outputs({ signal: this.#following.signal });
    const stored = await this.#host.shared.get(CHECKPOINTS, this.#call.id);
    const { after, ...checkpoint } = checkpointSchema.safeParse(stored).data ?? { said: [], playing: null };
    this.#turn = after;
    this.#chart.start().send({ type: "connected", checkpoint });
    this.#beatLater();
    const early = this.#early ?? [];
    this.#early = undefined;
    for (const event of early) this.#chart.send(event);
    for await (const news of outputs) {
      if (news.type === "plugin" && news.plugin === PLUGIN) this.#follow(newsSchema.parse(news));
      else for (const event of this.#replies.read(news)) this.#chart.send(event);
    }
  }

  #follow({ name, data }: News): void {
    if (name === "ended" && (data.id ?? this.#call.id) === this.#call.id) {
      this.#line.hangUp();
      // The plugin removes it too, but perhaps before this session's last write.
      const remove = () => this.#host.shared.set(CHECKPOINTS, this.#call.id, undefined);
      this.#following.signal.addEventListener("abort", () =>
        this.#watch(this.#writer.settled().then(remove)),
      );
    } else if (name === "connected") {
      if (data.session === this.#id) this.#isAccepted = true;
      else if (this.#isAccepted) this.#line.release();
    } else if (name === "withdrawn") this.#chart.send({ type: "action.withdrawn", id: data.id });
    else if (name === "action" && data.session === this.#id && this.#replies.isCurrent)
      this.#chart.send({ type: "action", action: this.#open(data) });
  }

  #open({ id, type, sealed }: Extract<News, { name: "action" }>["data"]): LineAction | Speech {
    const text = unseal(sealed, this.#keys);
    if (type !== "secret" && type !== "secret keys") return { type, id, text };
    this.#secrets.push(text);
    if (type === "secret keys") return { type: "keys", id, text };
    // A code is spelt out, or "493817" would be read as a large number.
    return { type, id, text: /\d/.test(text) ? [...text].join(" ") : text, complete: true, from: 0 };
  }

  readonly #effects: { [Type in CallEffect["type"]]: (effect: EffectOf<Type>) => void } = {
    store: ({ checkpoint }) => this.#writer.store({ ...checkpoint, after: this.#turn }),
    say: ({ text, last }) => this.#writer.send(() => this.#line.say(text, { last })),
    press: ({ keys }) => this.#line.press(keys),
    turn: (effect) => this.#giveTurn(effect),
    record: ({ text }) => this.#command("filler", { text: hideReadBack(text, this.#secrets) }),
    partial: ({ text }) => this.#passOnPartial(text),
    heard: ({ messageId, chars }) => this.#watch(this.#agent.heard({ messageId, chars })),
    done: ({ id, dropped }) => this.#command("done", { id, dropped }),
    close: (effect) => this.#watch(this.#close(effect)),
    timer: ({ event, ms }) => this.#setTimer(event, ms, () => this.#chart.send({ type: event })),
  };

  #giveTurn({ cause, said }: EffectOf<"turn">): void {
    const after = this.#turn;
    const turn = randomUUID();
    this.#turn = turn;
    this.#replies.skipTo(turn);
    if (this.#early) {
      const { id, transfer } = this.#call;
      this.#command("connected", { id, turn, transfer, said, after, publicKey: this.#keys.publicKey });
    } else {
      const masked = "text" in cause ? { ...cause, text: hideReadBack(cause.text, this.#secrets) } : cause;
      this.#command("turn", { turn, said, cause: masked });
    }
  }

  #passOnPartial(text: string): void {
    const now = this.#host.clock.now();
    // The first digits of a code that is read back could not be told from any others.
    if (this.#secrets.length > 0 || now < this.#lastPartialAt + PARTIAL_EVERY_MS) return;
    this.#lastPartialAt = now;
    this.#watch(this.#agent.partial(text, { source: { type: "phone" } }));
  }

  async #close({ said, action }: EffectOf<"close">): Promise<void> {
    for (const cancel of this.#timers.values()) cancel();
    this.#following.abort();
    await this.#writer.settled();
    this.#command("closed", { said, action: action && { id: action.id, type: action.type } });
    // The agent must learn of it before the carrier tells what came of it, and also if this worker dies.
    await this.#writer.settled();
    if (action?.type === "transfer") this.#line.transfer(action.text);
    else if (action) this.#line.hangUp();
  }

  #beatLater(): void {
    this.#setTimer("heartbeat", HEARTBEAT_MS, () => {
      if (this.#host.signal.aborted) return;
      this.#command("heartbeat", {});
      this.#beatLater();
    });
  }

  #setTimer(name: string, ms: number, fire: () => void): void {
    this.#timers.get(name)?.();
    this.#timers.set(name, this.#host.clock.after(ms, fire));
  }

  #command<Name extends SessionCommand>(name: Name, body: Omit<CommandBody<Name>, "session">): void {
    const json = asJson({ ...body, session: this.#id });
    const stored = this.#agent.command(PLUGIN, name, json).catch((error: unknown) => this.#fail(error));
    // A checkpoint counts from its turn, so it must not be stored before that is.
    this.#writer.after(stored);
  }

  #watch(work: Promise<unknown>): void {
    work.catch((error: unknown) => this.#host.signal.aborted || this.#host.report(error));
  }

  /** The carrier connects again, and a new session starts from what is stored. */
  #fail(error: unknown): void {
    this.#watch(Promise.reject(error));
    this.#line.release();
    if (this.#early) this.#following.abort();
  }
}
