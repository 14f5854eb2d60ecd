import type { ModelReply } from "../../actors/index.ts";
import { Failure } from "./failure.ts";

/** A change to a request's body that some servers need, and that others may refuse. */
export interface Quirk<Body> {
  /** The first guess at whether this server needs it. */
  on: boolean;
  /** The words of a refusal which shows that the guess is wrong. Without them it is never changed. */
  sign: RegExp | undefined;
  /** Returns the body itself if it has nothing to change. */
  apply(body: Body): Body;
}

/** Learns from one server's refusals which quirks it has. */
export class Quirks<Body> {
  #quirks: readonly Quirk<Body>[];

  constructor(quirks: readonly Quirk<Body>[]) {
    this.#quirks = quirks;
  }

  async send(body: Body, post: (body: Body) => Promise<ModelReply>): Promise<ModelReply> {
    let guess = this.#quirks;
    const changed = new Set<number>();
    for (;;) {
      try {
        const reply = await post(guess.reduce((sent, { on, apply }) => (on ? apply(sent) : sent), body));
        // Remember the change only once it has worked: an error about something else may match by quoting the whole
        // request.
        if (changed.size > 0) this.#quirks = guess;
        return reply;
      } catch (thrown) {
        const words = refusalIn(thrown);
        const index = guess.findIndex(
          ({ sign, apply }, each) => !changed.has(each) && sign?.test(words) && apply(body) !== body,
        );
        const wrong = guess[index];
        if (!wrong) throw thrown;
        changed.add(index);
        guess = guess.with(index, { ...wrong, on: !wrong.on });
      }
    }
  }
}

/** With headers it came as an HTTP status, so nothing has been streamed. A chat template's error may be a 500. */
const refusalIn = (thrown: unknown): string =>
  thrown instanceof Failure && thrown.headers && (thrown.kind === "rejected" || thrown.kind === "broken")
    ? thrown.message
    : "";
