import { messageOf } from "../../base/error.ts";
import type { SimulatedCall, SimulatedCallEvent } from "./api.ts";
import { isPhoneNumber, type Network, newSid, post } from "./network.ts";
import { Session } from "./session.ts";
import { type Element, parseTwiml } from "./twiml.ts";

type Status = SimulatedCall["status"];

export interface Plan {
  from: string;
  to: string;
  direction: "inbound" | "outbound-api" | "outbound-dial";
  /** The TwiML that runs when the call is answered, or its URL. */
  twiml?: Element[] | undefined;
  url?: string | undefined;
  statusCallback?: string | undefined;
  ringSeconds: number;
  limitSeconds: number;
  parent?: Call;
  onEnd?(status: Status): void;
  /** Makes the call that a `<Dial>` asks for. */
  place(plan: Plan): Call;
}

/** One call. It follows TwiML, and speaks for the other party. */
export class Call implements SimulatedCall {
  readonly id = newSid("CA");
  readonly from: string;
  readonly to: string;
  readonly parent: Call | undefined;
  readonly heard: string[] = [];
  status: Status = "ringing";
  keys = "";
  readonly #network: Network;
  readonly #plan: Plan;
  readonly #listeners = new Set<(event: SimulatedCallEvent) => void>();
  readonly #working = new Set<Promise<unknown>>();
  /** What the other party is saying, and has yet to say. */
  readonly #speeches: { text: string; done(): void }[] = [];
  #eventCount = 0;
  #session: Session | undefined;
  #transfer: Call | undefined;
  #cancelTimeout: () => void;
  #cancelWord: (() => void) | undefined;

  constructor(network: Network, plan: Plan) {
    this.#network = network;
    this.#plan = plan;
    this.from = plan.from;
    this.to = plan.to;
    this.parent = plan.parent;
    this.#cancelTimeout = network.clock.after(plan.ringSeconds * 1000, () => this.end("no-answer"));
    if (plan.direction === "inbound") this.#track(this.#fetch(plan.url ?? ""));
  }

  get isSpeaking(): boolean {
    return this.#session?.playback.isSpeaking ?? false;
  }

  get isConnected(): boolean {
    return this.#session?.isConnected ?? false;
  }

  get isOver(): boolean {
    return this.status !== "ringing" && this.status !== "in-progress";
  }

  answer(): Promise<void> {
    if (this.status === "ringing") {
      this.#pickUp();
      const { url, twiml } = this.#plan;
      if (url || twiml) this.#track(url ? this.#fetch(url) : this.#follow(twiml ?? []));
    }
    return this.flush();
  }

  refuse(status: "busy" | "no-answer" | "failed"): Promise<void> {
    if (this.status === "in-progress") throw new Error("The call has been answered. Use hangUp.");
    this.end(status);
    return this.flush();
  }

  hangUp(): Promise<void> {
    this.end(this.status === "ringing" ? "busy" : "completed");
    return this.flush();
  }

  say(text: string): Promise<void> {
    if (this.status === "ringing") throw new Error("The call still rings. Answer it first.");
    return new Promise((done) => {
      if (this.isOver) done();
      else if (this.#speeches.push({ text, done }) === 1) this.#speak();
    });
  }

  noise(): void {
    this.#session?.send({ type: "info", name: "clientSpeaking", value: "on" });
    this.#session?.bargeIn("speech");
    this.#session?.send({ type: "info", name: "clientSpeaking", value: "off" });
  }

  press(keys: string): void {
    if (!/^[\d*#]+$/.test(keys)) throw new Error("A phone's keys are digits, * and #.");
    for (const digit of keys) {
      this.#session?.send({ type: "dtmf", digit });
      this.#session?.bargeIn("dtmf");
    }
  }

  drop(): void {
    this.#session?.drop();
  }

  watch(listener: (event: SimulatedCallEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  async flush(): Promise<void> {
    if (this.parent) return this.parent.flush();
    for (let seen = -1; seen !== this.#eventCount || this.#working.size > 0; ) {
      await Promise.all(this.#working);
      seen = this.#eventCount;
      // A worker answers a ping as it reads it, so its answer to the frames before may follow the first pong.
      await this.#session?.roundTrip();
      await this.#session?.roundTrip();
    }
  }

  end(status: Status): void {
    if (this.isOver) return;
    this.#cancelTimeout();
    this.#cancelWord?.();
    this.status = status;
    this.#session?.end("completed");
    this.#transfer?.end(this.#transfer.status === "ringing" ? "canceled" : "completed");
    for (const { done } of this.#speeches.splice(0)) done();
    this.#emit({ type: "status", status });
    this.#plan.onEnd?.(status);
    const { statusCallback } = this.#plan;
    if (statusCallback) this.#track(Promise.all(this.#working).then(() => this.#post(statusCallback)));
  }

  #pickUp(): void {
    if (this.status !== "ringing") return;
    this.#cancelTimeout();
    this.#cancelTimeout = this.#network.clock.after(this.#plan.limitSeconds * 1000, () =>
      this.end("completed"),
    );
    this.status = "in-progress";
    this.#emit({ type: "status", status: this.status });
  }

  #emit(event: SimulatedCallEvent): void {
    this.#eventCount++;
    if (event.type === "keys") this.keys += event.keys;
    for (const listener of [...this.#listeners]) listener(event);
  }

  #track(work: Promise<unknown>): void {
    const tracked = work
      .catch((error) => {
        this.#network.problems.push(messageOf(error));
        this.end("failed");
      })
      .finally(() => this.#working.delete(tracked));
    this.#working.add(tracked);
  }

  #speak(): void {
    const [speech] = this.#speeches;
    if (!speech) return;
    const { clock, wordMs } = this.#network;
    const words = speech.text.match(/\s*\S+/g) ?? [];
    const send = (frame: Record<string, unknown>) => this.#session?.send(frame);
    const prompt = (count: number, last: boolean) =>
      send({ type: "prompt", voicePrompt: words.slice(0, count).join("").trim(), lang: "en-US", last });
    const finish = () => {
      if (words.length > 0) prompt(words.length, true);
      send({ type: "info", name: "clientSpeaking", value: "off" });
      this.#speeches.shift();
      speech.done();
      this.#speak();
    };
    const sayWord = (count: number) => {
      this.#cancelWord = clock.after(wordMs, () => {
        prompt(count, false);
        if (count < words.length) sayWord(count + 1);
        else finish();
      });
    };
    send({ type: "info", name: "clientSpeaking", value: "on" });
    this.#session?.bargeIn("speech");
    if (wordMs > 0 && words.length > 0) sayWord(1);
    else {
      for (let count = 1; count <= words.length; count++) prompt(count, false);
      finish();
    }
  }

  #post(url: string, fields: Record<string, string> = {}): Promise<string | undefined> {
    const { id: CallSid, from: From, to: To, status: CallStatus } = this;
    const call = { AccountSid: this.#network.accountSid, CallSid, From, To, CallStatus };
    return post(this.#network, url, { ...call, Direction: this.#plan.direction, ...fields });
  }

  async #fetch(url: string, fields?: Record<string, string>): Promise<void> {
    const document = await this.#post(url, fields);
    if (document === undefined) this.end("failed");
    else if (!this.isOver) await this.#follow(parseTwiml(document));
  }

  async #follow([verb, ...rest]: Element[]): Promise<void> {
    if (this.isOver) return;
    if (verb?.name === "Reject") return this.end(this.status === "ringing" ? "busy" : "completed");
    if (!verb || verb.name === "Hangup") return this.end("completed");
    const { action, callerId = this.from } = verb.attributes;
    const next = (fields: Record<string, string>) =>
      action ? this.#fetch(action, fields) : this.#follow(rest);
    const [noun] = verb.children;
    const { direction, limitSeconds, place } = this.#plan;
    this.#pickUp();

    if (verb.name === "Connect" && noun?.name === "ConversationRelay") {
      const { id: callSid, from, to } = this;
      this.#session = new Session(this.#network, noun.attributes, {
        setup: { accountSid: this.#network.accountSid, callSid, from, to, direction, callType: "PSTN" },
        heard: this.heard,
        emit: (event) => this.#emit(event),
        isPartySpeaking: () => this.#speeches.length > 0,
        track: (work) => this.#track(work),
        onEnd: next,
      });
    } else if (verb.name === "Dial") {
      const to = (noun ?? verb).text.trim();
      if (!isPhoneNumber(to)) throw new Error("<Dial> has no phone number in E.164 form.");
      const onEnd = (DialCallStatus: Status) => this.#track(next({ DialCallStatus }));
      const leg = { from: callerId, to, ringSeconds: 30, limitSeconds, parent: this, onEnd, place };
      this.#transfer = place({ ...leg, direction: "outbound-dial" });
    } else throw new Error(`The stand-in cannot follow this <${verb.name}>.`);
  }
}
