import { z } from "zod";
import type { Address, AgentKey } from "../base/address.ts";
import type { Secrets } from "../base/masking/secrets.ts";
import { clip } from "../base/text.ts";
import type { Call, StoredContext, StoredRecord, TaskState } from "./context.ts";
import { type AgentState, awaitsApproval, isForeground } from "./context.ts";
import { isInbound, type Metadata } from "./event.ts";
import type { RestoredState } from "./journal/replay.ts";
import type { Draft } from "./output.ts";
import { PROGRESS_CHARS, UNAPPROVED } from "./placeholders.ts";
import type { Inquiry, OpenQuestion } from "./relay.ts";
import { openQuestions } from "./typed-answer.ts";

/** What an agent is doing now, as `status()` reports it. */
export interface AgentStatus<Meta = Metadata> {
  state: AgentState;
  /** The ids of the events that wait for a safe point or are with a side session. */
  waiting: string[];
  /**
   * The calls that the turn waits for, and each that waits for `approval`: also a task, and one of the sub-agent
   * `agent`. One that has not `started` is at the gate.
   */
  calls: {
    id: string;
    name: string;
    started: boolean;
    approval?: { reason: string; arguments: string };
    agent?: Address;
  }[];
  /** Present while questions wait for the person's answer, the sub-agents' included. */
  questions?: OpenQuestion[];
  /** The tasks that run, and the last few that ended. */
  tasks: Task[];
  /** Without that of the events which the model has yet to read. */
  metadata: Meta;
  /** The tokens that its model calls have used, in and out. */
  tokens: number;
  /** It crashed its worker too often, and does nothing until `resume()`. */
  parked: boolean;
  parent?: Address;
  /** Present while a model call waits out a fault of its server. */
  waitingForModel?: ModelWait;
}

/** What a client learns from the agent's owner or, if it has none, from its journal. */
export interface Answer {
  status: AgentStatus;
  drafts: Draft[];
  exists: boolean;
  /** Those of the plugin that the question named. */
  records?: StoredRecord[] | undefined;
  /** The `seq` of the `settled` output of the event that the question named. */
  settledAt?: number | undefined;
  /** How far it has read, and which of the ids in the question it has taken. */
  taken?: Taken | undefined;
  /** Every child that it has had, if the question asked. */
  children?: AgentKey[] | undefined;
  /** Why its journal cannot be read. The rest is then only what could be saved. */
  damage?: string | undefined;
}

const questionSchema = z.object({
  event: z.string().optional(),
  taken: z.array(z.string()).optional(),
  children: z.boolean().optional(),
  records: z.string().optional(),
  /** Stops the running work, in place of a halt that the store has no room for. */
  halt: z.boolean().optional(),
  /** Has the owner store all that it knows before it answers. */
  flush: z.boolean().optional(),
  /** The asker will show the drafts among the outputs. */
  drafts: z.boolean().optional(),
  secret: z.object({ task: z.string(), value: z.string().min(1) }).optional(),
});
export type Question = z.infer<typeof questionSchema>;

export const asksTo = (act: "halt" | "flush" | "drafts", question: unknown): boolean =>
  questionSchema.safeParse(question).data?.[act] === true;

type Known = Pick<RestoredState, "state" | "context" | "seen" | "spent" | "children" | "damage"> & {
  modelWaits?: ReadonlyMap<object, ModelWait>;
};

export function answerQuestion(
  question: unknown,
  agent: Known & { cursor: number; drafts?: Iterable<Draft>; secrets?: Secrets },
): Answer {
  const { event, taken, children, records, secret } = questionSchema.safeParse(question).data ?? {};
  if (secret) agent.secrets?.keep(secret.task, secret.value);
  return {
    records: records === undefined ? undefined : agent.context.chores.filter(({ type }) => type === records),
    status: statusOf(agent),
    exists: agent.context.created,
    drafts: [...(agent.drafts ?? [])],
    settledAt: event === undefined ? undefined : agent.seen.settledAt(event),
    taken: taken && { cursor: agent.cursor, receipts: taken.map((id) => agent.seen.receiptOf(id) ?? null) },
    children: children ? [...agent.children] : undefined,
    damage: agent.damage,
  };
}

export function statusOf({ state, context, spent, modelWaits }: Known): AgentStatus {
  const [waitingForModel] = modelWaits?.values() ?? [];
  const { parent, parked } = context;
  const questions = openQuestions(context);
  return {
    state,
    waiting: context.queue.filter(({ event, note }) => !note && isInbound(event)).map(({ id }) => id),
    calls: [
      ...context.calls
        .filter((call) => isForeground(call) || awaitsApproval(call))
        .map((call) => ({
          id: call.id,
          name: call.name,
          started: call.phase === "running",
          ...(call.approval &&
            awaitsApproval(call) && {
              approval: { reason: call.approval.reason, arguments: call.arguments },
            }),
        })),
      ...context.inquiries.flatMap(relayedCall),
    ],
    ...(questions.length > 0 && { questions }),
    tasks: listTasks(context).map(describeTask),
    metadata: context.metadata,
    tokens: spent.total,
    parked,
    ...(waitingForModel && { waitingForModel }),
    ...(parent && { parent: { kind: parent.kind, name: parent.name } }),
  };
}

function relayedCall({ id, approval, forwarded }: Inquiry): AgentStatus["calls"] {
  if (!approval || forwarded) return [];
  const { name, agent, reason, arguments: input } = approval;
  return [{ id, name, started: false, approval: { reason, arguments: input }, agent }];
}

export function progressOf(call: Call, { inquiries }: StoredContext): string | undefined {
  if (awaitsApproval(call)) return UNAPPROVED;
  const child = call.remote?.child;
  if (!child) return call.progress;
  if (call.phase === "held") return "waiting for its turn to start";
  const { approval, question } =
    inquiries.find(({ via, forwarded }) => via?.name === child.name && !forwarded) ?? {};
  if (approval) return `waiting for a person's approval of ${approval.name}`;
  return question
    ? clip(`waiting for the user's answer to: ${question.text}`, PROGRESS_CHARS)
    : call.progress;
}

export const listTasks = (context: StoredContext): Task[] =>
  context.calls.flatMap((call) => {
    const { id, name, arguments: input, task, remote } = call;
    if (!task || call.dropped) return [];
    const progress = progressOf(call, context);
    const agent = remote?.child && { kind: remote.child.kind, name: remote.child.name };
    return {
      id,
      name,
      arguments: input,
      state: task,
      ...(progress !== undefined && { progress }),
      ...(agent && { agent }),
    };
  });

/** A call that goes on, or went on, in the background. */
export interface Task {
  /** The `callId` of its call. */
  id: string;
  name: string;
  /** The JSON text of its input. */
  arguments: string;
  state: TaskState;
  progress?: string;
  /** The sub-agent that does it. */
  agent?: Address;
}

/** A task as the model reads it. Its arguments are only there to tell it from the others. */
export const describeTask = (task: Task): Task => ({ ...task, arguments: clip(task.arguments, 300) });

/** A model call that waits out a fault of its server. */
export interface ModelWait {
  code: string;
  message: string;
  /** When it is next tried, as an ISO time. */
  retryAt: string;
}

/** What an agent, or its journal, knows of some ids. */
export interface Taken {
  /** The `seq` of the last inbox message that it has read. */
  cursor: number;
  /** For each id, the `seq` of the message from which it took that id, or `null`. */
  receipts: (number | null)[];
}
