import type { WebSocket } from "ws";
import { explain } from "../../base/validation.ts";
import { frameSchema } from "./frames.ts";
import { type Network, newSid, openSocket } from "./network.ts";
import { type Listener, Playback } from "./playback.ts";

type Frame = Record<string, unknown>;

const RECONNECTS_AFTER = [1001, 1006, 1011, 1012, 1013];
/** The wait before each further attempt to reconnect. */
const RETRY_MS = [500, 1000];
const MAX_RECONNECTS = 5;
const MAX_BUFFERED = 500;

/** What a session needs from its call. */
interface Host extends Listener {
  /** The call's fields of a `setup` frame. */
  setup: Frame;
  isPartySpeaking(): boolean;
  /** Makes `flush` wait for this work, and records its failure. */
  track(work: Promise<unknown>): void;
  /** Told once, with the session's fields of the request to `<Connect action>`. */
  onEnd(fields: Record<string, string>): Promise<void>;
}

/** One `<ConversationRelay>`. It outlives a WebSocket that drops. */
export class Session {
  readonly playback: Playback;
  readonly #id = newSid("VX");
  readonly #network: Network;
  readonly #attributes: Record<string, string>;
  readonly #host: Host;
  readonly #startedAt: number;
  readonly #buffered: Frame[] = [];
  #socket: WebSocket | undefined;
  #reconnects = 0;
  #cancelRetry: (() => void) | undefined;
  #isOver = false;

  constructor(network: Network, attributes: Record<string, string>, host: Host) {
    this.#network = network;
    this.#attributes = attributes;
    this.#host = host;
    this.#startedAt = network.clock.now();
    this.playback = new Playback(network, host, (frame) => this.send(frame));
    host.track(this.#connect(0));
  }

  get isConnected(): boolean {
    return this.#socket?.readyState === this.#network.WebSocket.OPEN;
  }

  /** Sends a frame if the TwiML asked for its kind, or keeps it until the socket is back. */
  send(frame: Frame): void {
    if (this.#isOver || !this.#isWanted(frame)) return;
    if (this.isConnected) {
      this.#socket?.send(JSON.stringify(frame));
      this.#host.emit({ type: "sent", frame });
    } else if (this.#buffered.push(frame) > MAX_BUFFERED) this.#buffered.shift();
  }

  /** Stops the agent's speech, if the TwiML lets this kind of input do that. */
  bargeIn(input: "speech" | "dtmf"): void {
    if (["any", "true", input].includes(this.#attributes.interruptible ?? "any")) this.playback.interrupt();
  }

  drop(): void {
    this.#socket?.terminate();
  }

  /** Resolves when the worker has read all that was sent, and we all that it sent until then. */
  roundTrip(): Promise<void> {
    const socket = this.#socket;
    return new Promise((resolve) => {
      if (!socket || !(this.isConnected || socket.readyState === socket.CLOSING)) return resolve();
      const id = newSid("");
      const done = () => {
        socket.off("pong", onPong).off("close", done);
        resolve();
      };
      const onPong = (data: Buffer) => String(data) === id && done();
      socket.on("pong", onPong).on("close", done);
      if (this.isConnected) socket.ping(id);
    });
  }

  end(SessionStatus: "completed" | "ended" | "failed", fields: Record<string, string> = {}): void {
    if (this.#isOver) return;
    this.playback.stop();
    this.#isOver = true;
    this.#cancelRetry?.();
    this.#socket?.close(1000, "Closing websocket session");
    const SessionDuration = String(Math.round((this.#network.clock.now() - this.#startedAt) / 1000));
    const result = { SessionId: this.#id, SessionStatus, SessionDuration, ...fields };
    this.#host.track(this.roundTrip().then(() => this.#host.onEnd(result)));
  }

  #isWanted({ type, name, last }: Frame): boolean {
    const {
      events = "",
      partialPrompts,
      dtmfDetection,
      reportInputDuringAgentSpeech = "",
    } = this.#attributes;
    if (type === "info") return events.includes(name === "tokensPlayed" ? "tokens-played" : "speaker-events");
    if (type !== "prompt" && type !== "dtmf") return true;
    const input = type === "dtmf" ? "dtmf" : "speech";
    if (this.playback.isSpeaking && !["any", input].includes(reportInputDuringAgentSpeech)) return false;
    return type === "dtmf" ? dtmfDetection === "true" : last === true || partialPrompts === "true";
  }

  /** `attempt` is 0 for the first connection, and counts from 1 after a drop. */
  async #connect(attempt: number): Promise<void> {
    const socket = openSocket(this.#network, this.#attributes.url ?? "");
    this.#socket = socket;
    let refusal = "";
    let hasOpened = false;
    socket.on("error", ({ message }) => {
      if (/Unexpected server response: 4(?!08|29)/.test(message)) refusal = message;
    });
    socket.on("message", (data, isBinary) => this.#receive(isBinary ? "" : String(data)));
    socket.on("open", () => {
      hasOpened = true;
      const again = attempt > 0 && { connectionType: "reconnect", reconnectAttempt: attempt };
      this.send({ type: "setup", sessionId: this.#id, ...this.#host.setup, customParameters: {}, ...again });
      for (const frame of this.#buffered.splice(0)) {
        socket.send(JSON.stringify(frame));
        this.#host.emit({ type: "sent", frame });
      }
    });
    socket.on("close", (code) => {
      if (this.#isOver) return;
      if (hasOpened) return this.#dropped(code);
      if (refusal) this.#network.problems.push(`The WebSocket was refused. ${refusal}`);
      const wait = refusal ? undefined : RETRY_MS[attempt - 1];
      if (wait === undefined) return this.end("failed", { ErrorCode: attempt === 0 ? "64102" : "64105" });
      this.#cancelRetry = this.#network.clock.after(wait, () => this.#host.track(this.#connect(attempt + 1)));
    });
    await new Promise((resolve) => socket.once("open", resolve).once("close", resolve));
  }

  #dropped(code: number): void {
    const mayReconnect = this.#attributes.applicationReconnect === "true" && RECONNECTS_AFTER.includes(code);
    if (!mayReconnect || ++this.#reconnects > MAX_RECONNECTS) {
      this.end("failed", { ErrorCode: "64105" });
      return;
    }
    // No more of the utterance can come.
    this.playback.addText("", true);
    this.#host.track(this.#connect(1));
  }

  #receive(text: string): void {
    if (this.#isOver) return;
    let json: unknown;
    try {
      json = JSON.parse(text);
    } catch {
      // The schema refuses it.
    }
    const { data: frame, error } = frameSchema.safeParse(json);
    if (!frame) {
      this.#network.problems.push(`A frame is invalid. ${explain(error)}`);
      this.send({ type: "error", description: `Invalid message received, code: 64107, ${text}` });
      return;
    }
    this.#host.emit({ type: "received", frame });
    if (frame.type === "end") this.end("ended", frame.handoffData ? { HandoffData: frame.handoffData } : {});
    else if (frame.type === "sendDigits") this.playback.addKeys(frame.digits);
    else if (frame.token.trim() && this.#host.isPartySpeaking()) {
      this.send({ type: "interrupt", utteranceUntilInterrupt: "", durationUntilInterruptMs: 0 });
    } else this.playback.addText(frame.token, frame.last ?? false);
  }
}
