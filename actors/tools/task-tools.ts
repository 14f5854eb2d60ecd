import { z } from "zod";
import { UNAPPROVED } from "../../machines/placeholders.ts";
import type { Task } from "../../machines/status.ts";
import { describeTask } from "../../machines/status.ts";
import { defineTool, type Tasks } from "./tool.ts";

const LONGEST_WAIT_SECONDS = 3600;

function findTask(tasks: Tasks, id: string): Task {
  const task = tasks.list().find((each) => each.id === id.trim());
  if (!task) throw new Error(`There is no task ${JSON.stringify(id)}. list_tasks shows the ids.`);
  return task;
}

const listTasks = defineTool({
  name: "list_tasks",
  description: "List your background tasks, with the state and progress of each.",
  readOnly: true,
  run: (_, { tasks }) => tasks.list().map(describeTask),
});

export const waitTasks = defineTool({
  name: "wait_tasks",
  description:
    "Wait for background tasks to end. Their results follow as events. It returns early if something else " +
    "needs you. You need not wait: you may reply now, and a result will wake you.",
  input: z.object({
    tasks: z.array(z.string()).optional().describe("Task ids. Default: all that are running."),
    until: z.enum(["any", "all"]).default("all"),
    timeoutSeconds: z.number().min(0).max(LONGEST_WAIT_SECONDS).default(300),
  }),
  readOnly: true,
  timeoutMs: 2 * LONGEST_WAIT_SECONDS * 1000,
  async run(input, { tasks, callId }) {
    const chosen = input.tasks?.length
      ? input.tasks.map((id) => findTask(tasks, id))
      : tasks.list().filter(({ state }) => state === "running");
    const ids = chosen.map(({ id }) => id).filter((id) => id !== callId);
    await tasks.wait({ ids, until: input.until, timeoutMs: input.timeoutSeconds * 1000 });
    return tasks
      .list()
      .filter(({ id }) => ids.includes(id))
      .map(describeTask);
  },
});

const cancelTask = defineTool({
  name: "cancel_task",
  description: "Stop a background task.",
  input: z.object({ task: z.string().describe("The task's id.") }),
  idempotent: true,
  run(input, { tasks }) {
    const { id, state, progress } = findTask(tasks, input.task);
    if (state !== "running") return `Task ${id} had already ended: ${state}.`;
    tasks.cancel(id);
    return `You have cancelled task ${id}. ${progress === UNAPPROVED ? "It never ran." : "It may already have taken effect."}`;
  },
});

/** In a side session it never runs, since calling it ends the session. */
export const handBack = defineTool({
  name: "hand_back",
  description: "Only for a side session: pass its message to the main session.",
  readOnly: true,
  run: () => "This is the main session, so handle the message yourself.",
});

/** Any call can become a task. An agent with tools has these from its first request on, since a change would void the prompt cache. */
export const KERNEL_TOOLS = [listTasks, waitTasks, cancelTask, handBack] as const;
