// What an agent has put to its person, and how they pick one to decide or to answer.
import type { InboxItem } from "../base/inbox-item.ts";
import type { Delta, Output } from "../machines/output.ts";
import type { OpenQuestion } from "../machines/relay.ts";
import type { AgentStatus } from "../machines/status.ts";
import { isPrompt } from "../plugins/messaging/index.ts";
import { CommandError } from "./failure.ts";
import {
  type Approval,
  describeApproval,
  describeInboxItem,
  describeQuestion,
  gist,
  isNewMessage,
} from "./view/describe.ts";
import type { Line } from "./view/line.ts";

/** The approvals, questions and unread messages of an agent and its sub-agents, kept up to date from its outputs. */
export class Waiting {
  readonly approvals = new Map<string, Approval>();
  readonly questions = new Map<string, OpenQuestion>();
  readonly messages = new Map<string, InboxItem>();
  /** The ids of all that it has ever held. */
  readonly #known = new Set<string>();

  constructor({ calls, questions = [] }: Pick<AgentStatus, "calls" | "questions">, inbox: InboxItem[] = []) {
    for (const { id, name, approval, agent } of calls) {
      if (approval) this.#add(this.approvals, id, { callId: id, name, ...approval, agent });
    }
    for (const question of questions) this.#add(this.questions, question.id, question);
    for (const item of inbox)
      if (item.state !== "read" && !isPrompt(item)) this.#add(this.messages, item.id, item);
  }

  get lines(): Line[] {
    return [
      ...[...this.messages.values()].map(describeInboxItem),
      ...[...this.questions.values()].map(describeQuestion),
      ...[...this.approvals.values()].map(describeApproval),
    ];
  }

  /** For a program. It is absent if nothing waits. */
  get json(): object | undefined {
    const [approvals, questions, messages] = [this.approvals, this.questions, this.messages].map((all) => [
      ...all.values(),
    ]);
    return this.lines.length > 0 ? { type: "waiting", approvals, questions, messages } : undefined;
  }

  get secret(): OpenQuestion | undefined {
    return [...this.questions.values()].find(({ secret }) => secret);
  }

  /** Whether this is, or was, the id of something that waited. */
  knows(id: string): boolean {
    return this.#known.has(id);
  }

  /** Returns false for an update that only announces what it holds already. */
  hear(update: Output | Delta): boolean {
    if (update.type === "approval") return this.#add(this.approvals, update.callId, update);
    if (update.type === "decision") this.approvals.delete(update.callId);
    // The agent's own question is a task, and ends with that.
    if (update.type === "tool" && !["started", "background", "notice"].includes(update.status)) {
      this.questions.delete(update.callId);
    }
    if (update.type !== "outgoing") return true;
    const { message } = update;
    const { id, question } = message;
    if (message.ended) this.questions.delete(id);
    if (message.state === "read") this.messages.delete(id);
    if (!isNewMessage(message)) return true;
    return question
      ? this.#add(this.questions, id, { ...message, ...question })
      : this.#add(this.messages, id, message);
  }

  /** The call with this id, or else the only one. `how` says how to give an id. */
  approval(id: string | undefined, how: string): Approval {
    const about = (call: Approval): string => `${call.name} ${call.arguments}`;
    return pick(this.approvals, id, { noun: "call", wants: "approval", about, how });
  }

  /** As `approval`. */
  question(id: string | undefined, how: string): OpenQuestion {
    return pick(this.questions, id, { noun: "question", wants: "an answer", about: ({ text }) => text, how });
  }

  #add<Item>(items: Map<string, Item>, id: string, item: Item): boolean {
    const isNew = !items.has(id);
    items.set(id, item);
    this.#known.add(id);
    return isNew;
  }
}

function pick<Item>(
  items: Map<string, Item>,
  id: string | undefined,
  { noun, wants, about, how }: { noun: string; wants: string; about(item: Item): string; how: string },
): Item {
  const [first] = items.values();
  const item = id === undefined ? items.size === 1 && first : items.get(id);
  if (item) return item;
  if (!first) throw new CommandError("invalid_request", `No ${noun} waits for ${wants}.`);
  const problem =
    id === undefined
      ? `${items.size} ${noun}s wait for ${wants}.`
      : `No ${noun} with that id waits for ${wants}.`;
  const choices = [...items].map(([key, each]) => `\n  ${key}  ${gist(about(each), 100)}`);
  throw new CommandError("invalid_request", `${problem} Name one, as in ${how}:${choices.join("")}`);
}
