import { lettersOf } from "../../../machines/call/words.ts";

/** Works out from Twilio's reports how much of one utterance has been played. */
export class Utterance {
  /** The letters of the text that was sent. An inherited utterance has none. */
  #sent = "";
  #isComplete = true;
  /** Whether the speech has caught up with the text. */
  #isDrained: boolean;
  #hasStarted = false;
  /** The parts that Twilio has reported as played: each a clause or a sentence, or the start of one. */
  readonly #parts: string[] = [];

  /** An inherited one is whatever an earlier connection may have left playing. */
  constructor({ isInherited = false } = {}) {
    this.#isDrained = !isInherited;
  }

  get isComplete(): boolean {
    return this.#isComplete;
  }

  /** Whether all of it has been sent and played. */
  get isPlayed(): boolean {
    return this.#isComplete && this.#isDrained;
  }

  add(text: string, last: boolean): void {
    const added = lettersOf(text);
    this.#sent += added;
    this.#isComplete = last;
    if (added) this.#isDrained = false;
  }

  started(): void {
    this.#hasStarted = true;
    this.#isDrained = false;
  }

  partPlayed(text: string): void {
    // Keys that we pressed are reported in the same way, but outside any speech.
    if (this.#hasStarted || !/^[\dw#*]*$/.test(text)) this.#parts.push(text.trim());
  }

  /** The speech also stops when it has caught up with the text, while more of that is on its way. */
  stopped(): void {
    const heard = lettersOf(this.#parts.join(""));
    const isBehind = this.#parts.length > 0 && this.#sent.startsWith(heard);
    this.#isDrained = heard.endsWith(this.#sent) || (this.#hasStarted && !isBehind);
    // That was the end of what an earlier connection sent.
    if (!this.#isDrained && !this.#hasStarted) this.#parts.length = 0;
  }

  /** The text that was heard. An interrupt's own text may be all of that, or only its last part. */
  heard(untilInterrupt = ""): string {
    const parts = this.#parts.join(" ");
    const [reported, last] = [lettersOf(parts), lettersOf(untilInterrupt)];
    if (reported.endsWith(last)) return parts;
    return last.startsWith(reported) ? untilInterrupt : `${parts} ${untilInterrupt}`;
  }
}
