import type { ModelReply, ModelRequest } from "../../actors/index.ts";

type Listener = Pick<ModelRequest, "onText" | "onReasoning" | "onRetry">;

/** Each opening tag, and its closing one. */
const TAGS = [
  ...["think", "thinking", "thought", "reasoning", "seed:think"].map((name) => [`<${name}>`, `</${name}>`]),
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
] as [open: string, close: string][];

/** Some chat templates open the block in the prompt, so that the reply only closes it. */
const LONE_CLOSE = "</think>";

/**
 * Takes a reply's text as it arrives, and passes on as reasoning what stands in tags at its start. A tag that
 * comes later is text, since an answer may speak of one.
 */
export class TaggedReasoning {
  readonly #listener: Listener;
  #state: "start" | "text" | { close: string } = "start";
  /** What cannot be passed on yet, as it may be the start of a tag. */
  #held = "";
  #hadTags = false;
  #text = "";
  #reasoning = "";

  constructor(listener: Listener) {
    this.#listener = listener;
  }

  /** The reply with its tagged reasoning moved out of its text. */
  static split(reply: ModelReply): ModelReply {
    const reader = new TaggedReasoning({ onText() {}, onRetry() {} });
    reader.write(reply.text);
    reader.end();
    if (!reader.#hadTags) return reply;
    const reasoning = [reply.reasoning, reader.#reasoning.trim()].filter(Boolean).join("\n\n");
    return { ...reply, text: reader.#text, ...(reasoning && { reasoning }) };
  }

  write(piece: string): void {
    const text = this.#held + piece;
    this.#held = "";
    if (this.#state === "text") this.#inText(text);
    else if (this.#state === "start") this.#atStart(text);
    else this.#inReasoning(text, this.#state.close);
  }

  end(): void {
    if (typeof this.#state === "object") this.#reason(this.#held);
    else this.#say(this.#held);
  }

  #atStart(text: string): void {
    const start = text.trimStart();
    const tag = TAGS.find(([open]) => start.startsWith(open));
    if (tag) {
      this.#hadTags = true;
      this.#state = { close: tag[1] };
      this.write(start.slice(tag[0].length));
    } else if (TAGS.some(([open]) => open.startsWith(start)) || LONE_CLOSE.startsWith(start)) {
      this.#held = this.#hadTags ? start : text;
      if (start === LONE_CLOSE) this.#inText(start);
    } else {
      this.#state = "text";
      this.#inText(this.#hadTags ? start : text);
    }
  }

  #inReasoning(text: string, close: string): void {
    const at = text.indexOf(close);
    if (at >= 0) {
      this.#reason(text.slice(0, at));
      this.#state = "start";
      this.write(text.slice(at + close.length));
      return;
    }
    const last = text.lastIndexOf(close.charAt(0));
    this.#held = last >= 0 && close.startsWith(text.slice(last)) ? text.slice(last) : "";
    this.#reason(text.slice(0, text.length - this.#held.length));
  }

  #inText(piece: string): void {
    const whole = this.#text + piece;
    const mayClose = !this.#hadTags && piece.includes(">");
    const at = mayClose ? whole.indexOf(LONE_CLOSE, this.#text.length - LONE_CLOSE.length + 1) : -1;
    if (at < 0 || isMentioned(whole.slice(0, at))) {
      this.#say(piece);
      return;
    }
    // What has gone out as text was reasoning.
    if (this.#text) this.#listener.onRetry();
    this.#text = this.#held = "";
    this.#hadTags = true;
    this.#state = { close: LONE_CLOSE };
    this.write(whole);
  }

  #say(text: string): void {
    this.#text += text;
    if (text) this.#listener.onText(text);
  }

  #reason(text: string): void {
    this.#reasoning += text;
    if (text) this.#listener.onReasoning?.(text);
  }
}

/** Whether a closing tag after this text is spoken of: in a sentence, in quotes or code, or with its opening tag. */
const isMentioned = (before: string): boolean =>
  /(?:[^.!?\s] |["'(])$/.test(before.slice(-2)) ||
  before.split("`").length % 2 === 0 ||
  before.includes("<think>");
