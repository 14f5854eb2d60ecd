import type { WebSocket } from "ws";
import { systemClock } from "../../../base/clock.ts";
import { SafepointError } from "../../../base/error.ts";
import type { LineEvent } from "../../../machines/call/line-event.ts";
import type { CallOutcome, CallRef, CarrierLink, Line } from "../carrier.ts";
import { errorCodeIn, type Frame, readFrame } from "./frames.ts";
import { Utterance } from "./utterance.ts";

export const MAX_FRAME_BYTES = 64 * 1024;

/** Starts the `handoffData` of a transfer. The number follows. */
export const TRANSFER = "transfer:";

/** WebSocket close codes. Twilio closes with `normal` when the session is over, and reconnects after `restart`. */
const CLOSE = { normal: 1000, refused: 1008, failed: 1011, restart: 1012 };
const CLOSE_WITHIN_MS = 2000;

/** Twilio reads SSML in text, and a tag may span two tokens. The full-width signs mean the same, and make no tag. */
const withoutTags = (text: string): string => text.replaceAll("<", "＜").replaceAll(">", "＞");
const asWritten = (text: string): string => text.replaceAll("＜", "<").replaceAll("＞", ">");

interface Context {
  accountSid: string;
  link: CarrierLink;
  /** From the signed URL. */
  call: CallRef & { transfer?: CallOutcome | undefined };
}

/** One WebSocket of a ConversationRelay session. */
export class RelayLine implements Line {
  readonly #socket: WebSocket;
  readonly #context: Context;
  #listener: ((event: LineEvent) => void) | undefined;
  #utterance: Utterance | undefined;
  /** After `ending` or `released` nothing is sent, but frames that are on their way still count. */
  #state: "open" | "ending" | "released" | "refused" | "closed" = "open";

  constructor(socket: WebSocket, context: Context) {
    this.#socket = socket;
    this.#context = context;
    socket.on("message", (data, isBinary) =>
      this.#guarded(() => this.#receive(isBinary ? "A frame is binary." : readFrame(String(data)))),
    );
    socket.on("error", (error) => {
      const isLarge = Object(error).code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH";
      this.#report(isLarge ? `A frame is over ${MAX_FRAME_BYTES} bytes.` : `${error.message}.`);
    });
    socket.on("close", (code) => this.#guarded(() => this.#closed(code)));
    // Twilio sends `setup` at once. If the answer to a ping comes first, there will be none.
    socket.once("pong", () => this.#guarded(() => this.#state === "open" && this.#connect(true)));
    socket.ping();
  }

  say(text: string, { last }: { last: boolean }): void {
    if (this.#state !== "open" || (text === "" && !last)) return;
    // The runtime may have stopped waiting for the end of the last one.
    if (!this.#utterance || (this.#utterance.isComplete && text !== "")) this.#utterance = new Utterance();
    const utterance = this.#utterance;
    utterance.add(text, last);
    this.#send({ type: "text", token: withoutTags(text), last });
    // Twilio has nothing left to play, so it will report nothing.
    if (utterance.isPlayed) queueMicrotask(() => this.#guarded(() => this.#settle(utterance)));
  }

  press(keys: string): void {
    if (/^[\dw#*]+$/.test(keys)) this.#send({ type: "sendDigits", digits: keys });
    else if (this.#state === "open") this.#report("No key was pressed: keys are digits, *, # and w.");
  }

  transfer(to: string): void {
    this.#end(TRANSFER + to);
  }

  hangUp(): void {
    this.#end("hang-up");
  }

  release(): void {
    if (this.#state === "open" || this.#state === "ending") {
      this.#state = "released";
      this.#close(CLOSE.restart, "Connect again.");
    }
  }

  #send(frame: object): void {
    if (this.#state === "open") this.#socket.send(JSON.stringify(frame));
  }

  /** Twilio closes the socket, and gives `handoffData` to the webhook. */
  #end(handoffData: string): void {
    this.#send({ type: "end", handoffData });
    if (this.#state === "open") this.#state = "ending";
  }

  #close(code: number, reason: string): void {
    if (this.#socket.readyState === this.#socket.CLOSED) return;
    this.#socket.close(code, reason);
    this.#socket.once(
      "close",
      systemClock.after(CLOSE_WITHIN_MS, () => this.#socket.terminate()),
    );
  }

  #report(problem: string): void {
    const { link, call } = this.#context;
    link.report(new SafepointError("channel_failed", `Twilio call ${call.id}: ${problem}`));
  }

  #refuse(problem: string): void {
    this.#state = "refused";
    this.#report(problem);
    this.#close(CLOSE.refused, problem);
  }

  /** A throw in a socket's listener would end the process. */
  #guarded(work: () => unknown): void {
    try {
      work();
    } catch (error) {
      this.#context.link.report(error);
      if (this.#state !== "closed") this.#state = "refused";
      this.#close(CLOSE.failed, "The worker failed.");
    }
  }

  /** A reconnect goes to the same URL, whose transfer has been told already. */
  #connect(isReconnect: boolean): void {
    const { link, call } = this.#context;
    const { id, reference, transfer } = call;
    if (this.#listener || link.signal.aborted) return;
    if (isReconnect) this.#utterance = new Utterance({ isInherited: true });
    this.#listener = link.connected({ id, reference, ...(transfer && !isReconnect && { transfer }) }, this);
  }

  #receive(frame: Frame | string): void {
    if (this.#state === "refused") return;
    const { accountSid, call } = this.#context;
    if (typeof frame === "string") this.#refuse(frame);
    else if (frame.type !== "setup") this.#tell(frame);
    else if (frame.accountSid !== accountSid) this.#refuse("The setup is another account's.");
    else if (frame.callSid !== call.id) this.#refuse("The setup is another call's.");
    else this.#connect(frame.connectionType === "reconnect");
  }

  #tell(frame: Frame): void {
    this.#connect(true);
    if (frame.type === "prompt")
      this.#listener?.({ type: "words", text: frame.voicePrompt, final: frame.last });
    else if (frame.type === "dtmf") this.#listener?.({ type: "key", key: frame.digit });
    else if (frame.type === "interrupt") this.#interrupted(frame.utteranceUntilInterrupt ?? "");
    else if (frame.type === "info") this.#informed(frame.name, frame.value);
    else if (frame.type === "error") {
      const code = errorCodeIn(frame.description ?? "") ?? "with no code";
      this.#report(
        `Twilio reported an error (${code}). Its text may quote the call: see Twilio's error log.`,
      );
    }
  }

  #informed(name: unknown, value: unknown): void {
    const utterance = this.#utterance;
    if (!utterance || typeof value !== "string") return;
    if (name === "tokensPlayed") {
      utterance.partPlayed(value);
      this.#listener?.({ type: "progress", played: asWritten(utterance.heard()) });
    } else if (name === "agentSpeaking" && value === "on") utterance.started();
    else if (name === "agentSpeaking" && value === "off") {
      utterance.stopped();
      this.#settle(utterance);
    }
  }

  #settle(utterance: Utterance): void {
    if (utterance !== this.#utterance || !utterance.isPlayed) return;
    this.#utterance = undefined;
    this.#listener?.({ type: "played" });
  }

  #interrupted(untilInterrupt: string): void {
    const played = this.#utterance?.heard(untilInterrupt);
    this.#utterance = undefined;
    if (played !== undefined) this.#listener?.({ type: "interrupted", played: asWritten(played) });
  }

  #closed(code: number): void {
    const isOver = code === CLOSE.normal && (this.#state === "open" || this.#state === "ending");
    this.#state = "closed";
    if (isOver) this.#guarded(() => this.#interrupted(""));
    this.#utterance = undefined;
    this.#listener?.({ type: "closed" });
  }
}
