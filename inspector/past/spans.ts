import { excerpt } from "../commit.ts";
import { isDenial } from "../denial.ts";

/** Some work, from one step to another. */
export interface Span {
  lane: "thinking" | "tools" | "side" | "agents";
  label: string;
  detail: string;
  from: number;
  /** Absent while it runs. */
  to?: number | undefined;
  /** The step at which the turn stopped waiting for it. */
  detached?: number;
  /** When it was asked to stop and what the model was told, if it did not end there. */
  asked?: { step: number; status: string };
  /** How it ended. Until then it is `approval` at the gate, and `stopping` once it was asked to stop. */
  status?: string | undefined;
}

interface CallNews {
  callId: string;
  name: string;
  status: string;
  text: string;
  parallel?: boolean | undefined;
}

/** The bars of the timeline's lanes. */
export class Spans {
  readonly all: Span[] = [];
  readonly #calls = new Map<string, Span>();
  readonly #now: () => number;

  constructor(now: () => number) {
    this.#now = now;
  }

  open(span: Omit<Span, "from">): Span {
    const opened = { ...span, from: this.#now() };
    this.all.push(opened);
    return opened;
  }

  close(span: Span | undefined, status: string): void {
    if (span && span.to === undefined) Object.assign(span, { to: this.#now(), status });
  }

  remove(span: Span): void {
    this.all.splice(this.all.lastIndexOf(span), 1);
  }

  /** The call's newest span. A wait for approval has one of its own. */
  ofCall(callId: string): Span | undefined {
    return this.#calls.get(callId);
  }

  /** `text` is the call's arguments. */
  startCall({ callId, name, status, text, parallel }: CallNews): void {
    const earlier = this.#calls.get(callId);
    this.close(earlier, earlier?.status === "approval" ? "approved" : "unknown");
    const lane = parallel ? "side" : name === "spawn_agent" ? "agents" : "tools";
    const detail = excerpt(text);
    const label = lane === "agents" ? taskIn(detail) : excerpt(name);
    this.#calls.set(
      callId,
      this.open({ lane, label, detail, status: status === "approval" ? status : undefined }),
    );
  }

  /** The model is told "aborted" at once. This takes that back, for a call that has not returned. */
  keepRunning(callId: string): void {
    const span = this.#calls.get(callId);
    if (span?.to === undefined || (span.status !== "aborted" && span.status !== "timeout")) return;
    span.asked ??= { step: span.to, status: span.status };
    span.to = undefined;
    span.status = "stopping";
  }

  endCall(news: CallNews): void {
    const span = this.#calls.get(news.callId);
    // A second end is the real one.
    this.keepRunning(news.callId);
    this.close(span, endingOf(news, span?.asked?.status));
  }
}

function endingOf(news: CallNews, told: string | undefined): string {
  if (!told || news.status === "unknown") return isDenial(news) ? "denied" : news.status;
  if (news.status === "ok") return "finished anyway";
  // A tool that heeds its signal throws.
  return told === "timeout" ? told : "stopped";
}

/** The arguments have been cut short, so they may no longer be JSON. */
const taskIn = (input: string): string => /"task": ?"((?:[^"\\]|\\.)*)/.exec(input)?.[1] ?? "sub-agent";
