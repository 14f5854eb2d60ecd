import { quote } from "../base/text.ts";

const NO_GUESSING = "Do not guess its result";

/** Who has stopped the work, by the type of the halt's source. `runtime` is a failure. */
const HALTERS: Record<string, string> = {
  user: "The user",
  supervisor: "Your supervisor",
  parent: "Your parent agent",
  runtime: "After a failure, the runtime",
};

/** Why a call was aborted or never started. Each is a sentence that says who did it. */
export const STOPPED_BY = {
  halt: (by = "") => `${Object.hasOwn(HALTERS, by) ? HALTERS[by] : "The application"} stopped all work.`,
  cancel:
    "The runtime stopped all work so that you read a new message first. Only that message says whether the work is still wanted.",
  preempt:
    "The runtime held it back so that you read a new message first. Make the call again if it is still needed.",
  cancelTask: "You cancelled it.",
  orphan: "The call that waited for it has ended.",
  overdue: "It ran out of time.",
};

const MAY_HAVE_ACTED = `It may already have taken effect. ${NO_GUESSING}.`;

/** What stands in the transcript for a result that is not there. Each says only what is true. */
export const PLACEHOLDERS = {
  started: (id: string) =>
    `Started in the background as task ${id}. ${NO_GUESSING}: that will arrive as an event.`,
  background: (id: string) =>
    `No result yet. This call is still running in the background, as task ${id}. The runtime moved it there so that ` +
    `you can read a new message. ${NO_GUESSING}, and do not call it again: the result will arrive as an event.`,
  unapproved: (id: string) =>
    `No result yet. This call has NOT run: it needs a person's approval, and waits as task ${id}. ` +
    `${NO_GUESSING}, and do not call it again: its result or their refusal will arrive as an event. ` +
    "You cannot approve it. If it is no longer wanted, use cancel_task.",
  inLine: (id: string) =>
    `No result yet. This call has NOT run: it waits, as task ${id}, for an earlier call of the same message to end. ` +
    `${NO_GUESSING}, and do not call it again: its result will arrive as an event. If it is no longer wanted, use cancel_task.`,
  aborted: (id: string, cause = "") =>
    `No result. Call ${id} was aborted while it ran. ${cause && `${cause} `}${MAY_HAVE_ACTED}`,
  timeout: (ms: number) =>
    `No result. This call timed out after ${ms / 1000} s, so the runtime aborted it. ${MAY_HAVE_ACTED}`,
  skipped: (cause = "") =>
    `No result. This call never started, so it had no effect. ${cause && `${cause} `}${NO_GUESSING}.`,
  unknown: `Outcome unknown: the runtime lost track of this call while it ran. It may or may not have taken effect. ${NO_GUESSING}.`,
  overdue: `No result. This task ran out of time, so the runtime aborted it. ${MAY_HAVE_ACTED}`,
  unconfirmed:
    "Unconfirmed: the runtime tried to abort this task, and has no word that it has stopped. It may still be running.",
  denied: (reason = "") =>
    `No result. This call was not allowed, and never started.${reason && ` The reason given: ${quote(reason)}`}`,
  waitEnded: "The runtime ended the wait early, because of a new message or a halt.",
  pending: `No result yet: the main session is still waiting for this call. ${NO_GUESSING}.`,
};

/** What stands in the transcript for something that the model's server refuses. */
export const OMITTED = {
  text: "(This is left out, because the model's server refuses a request that holds it. Do not guess what it said.)",
  result:
    "The call has ended, but its result is left out, because the model's server refuses a request that holds it. " +
    `${NO_GUESSING}, and do not make the same call again.`,
  image: "One or more images are not shown here: the model's server refuses a request with them.",
};

export const PARKED =
  "The agent is parked, because its worker died each time that it ran. Mend the cause, and call resume().";

/** The progress of a task that waits for approval. */
export const UNAPPROVED = "has not run: waiting for a person's approval";

export const APPROVED = "A person has approved this call, and it has started.";

export const PROGRESS_CHARS = 500;
