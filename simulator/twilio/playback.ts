import type { SimulatedCallEvent } from "./api.ts";
import type { Network } from "./network.ts";

interface Speech {
  text: string;
  isComplete: boolean;
  /** How much of `text` has been played, and how much of that reported. */
  played: number;
  reported: number;
}

/** Where the agent's speech goes. */
export interface Listener {
  heard: string[];
  emit(event: SimulatedCallEvent): void;
}

/** Plays the agent's text and keys in order, and reports on them as Twilio does: a sentence at a time. */
export class Playback {
  isSpeaking = false;
  readonly #network: Network;
  readonly #listener: Listener;
  readonly #send: (frame: Record<string, unknown>) => void;
  /** Speech, or keys. */
  #queue: (Speech | string)[] = [];
  #startedAt = 0;
  #cancelWord: (() => void) | undefined;

  constructor(network: Network, listener: Listener, send: (frame: Record<string, unknown>) => void) {
    this.#network = network;
    this.#listener = listener;
    this.#send = send;
  }

  addText(text: string, isComplete: boolean): void {
    const open = this.#queue.findLast((item): item is Speech => typeof item !== "string" && !item.isComplete);
    if (open) Object.assign(open, { text: open.text + text, isComplete });
    else if (text.trim()) this.#queue.push({ text, isComplete, played: 0, reported: 0 });
    this.#play();
  }

  addKeys(keys: string): void {
    this.#queue.push(keys);
    this.#play();
  }

  /** Drops all that waits, and tells the agent if that cuts its speech. */
  interrupt(): void {
    this.stop((utteranceUntilInterrupt) => {
      const durationUntilInterruptMs = this.isSpeaking ? this.#network.clock.now() - this.#startedAt : 0;
      this.#send({ type: "interrupt", utteranceUntilInterrupt, durationUntilInterruptMs });
      if (this.isSpeaking) this.#info("agentSpeaking", "off");
    });
  }

  /** Drops all that waits. If that cuts speech, `onCut` gets the start of the sentence that was playing. */
  stop(onCut?: (part: string) => void): void {
    const [speech] = this.#queue;
    this.#queue = [];
    this.#cancelWord?.();
    this.#cancelWord = undefined;
    if (typeof speech !== "object") return;
    const part = this.#report(speech);
    onCut?.(part);
    this.#finish(speech, true);
  }

  #info(name: string, value: string): void {
    this.#send({ type: "info", name, value });
  }

  #report(speech: Speech): string {
    const part = speech.text.slice(speech.reported, speech.played).trim();
    speech.reported = speech.played;
    if (part) this.#info("tokensPlayed", part);
    return part;
  }

  #finish({ text, played }: Speech, interrupted: boolean): void {
    this.isSpeaking = false;
    if (played > 0)
      this.#listener.emit({ type: "utterance", text: text.slice(0, played).trim(), interrupted });
  }

  #play(): void {
    const { clock, wordMs } = this.#network;
    for (let item = this.#queue[0]; item && !this.#cancelWord; item = this.#queue[0]) {
      if (typeof item === "string") {
        this.#queue.shift();
        this.#info("tokensPlayed", item);
        this.#listener.emit({ type: "keys", keys: item });
        continue;
      }
      const speech = item;
      // The last word of unfinished text may be only half there.
      const next = speech.isComplete ? /^\s*\S+/ : /^\s*(\S+(?=\s)|\S*[.!?]$)/;
      const word = next.exec(speech.text.slice(speech.played))?.[0];
      if (!word && !speech.isComplete) return;
      if (!word) {
        this.#queue.shift();
        this.#report(speech);
        this.#info("agentSpeaking", "off");
        this.#finish(speech, false);
        continue;
      }
      if (!this.isSpeaking) {
        this.isSpeaking = true;
        this.#startedAt = clock.now();
        this.#info("agentSpeaking", "on");
      }
      if (wordMs === 0) this.#hear(speech, word);
      else {
        this.#cancelWord = clock.after(wordMs, () => {
          this.#cancelWord = undefined;
          this.#hear(speech, word);
          this.#play();
        });
      }
    }
  }

  /** A word counts as heard once all of it has been played. */
  #hear(speech: Speech, word: string): void {
    const { heard, emit } = this.#listener;
    if (speech.played > 0) heard.pop();
    speech.played += word.length;
    heard.push(speech.text.slice(0, speech.played).trim());
    if (/[.!?]$/.test(word)) this.#report(speech);
    emit({ type: "word", word: word.trim() });
  }
}
