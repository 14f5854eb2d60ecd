import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Context } from "@temporalio/activity";
import { Client, WorkflowNotFoundError } from "@temporalio/client";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import type { Setup, Storage, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS } from "../workload.ts";
import { type Message, modelCall } from "./model-call.ts";
import type { Activities, turn } from "./temporal/workflow.ts";

const TASK_QUEUE = "bench";
/** Above the largest crowd. */
const SLOTS = 10_000;
/** In a crowd, a request that waits for the CPU must not time out. */
const PATIENCE_MS = 300_000;
/** An activity learns that it is cancelled from the answer to a heartbeat. */
const HEARTBEAT_MS = 500;

/** What a running turn's activities share with the application, in this process and not through the server. */
interface Listener {
  onText(text: string): void;
  transcript: Message[];
}

function activitiesOf({ baseURL, work }: Setup, listeners: Map<string, Listener>): Activities {
  const callModel = modelCall(baseURL);
  return {
    async callModel(from, added) {
      const { info, cancellationSignal } = Context.current();
      const { onText = () => {}, transcript = [] } =
        listeners.get(info.workflowExecution?.workflowId ?? "") ?? {};
      if (transcript.length < from) return null;
      transcript.splice(from, transcript.length, ...added);
      const reply = await callModel(transcript, onText, cancellationSignal);
      transcript.push(reply);
      return reply;
    },
    async runTool(json) {
      const context = Context.current();
      if (context.info.isLocal) return work(JSON.parse(json), context.cancellationSignal);
      const heart = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
      const stop = (): void => clearInterval(heart);
      context.cancellationSignal.addEventListener("abort", stop);
      return work(JSON.parse(json), context.cancellationSignal).finally(stop);
    },
  };
}

/** One workflow for each turn. The client shares the worker's connection, so that workflows start eagerly. */
export async function create(setup: Setup, { name, dir, server }: Storage): Promise<Subject> {
  const codePath = join(dir, "temporal-workflow.js");
  const bundler = join(import.meta.dirname, "temporal/bundle.ts");
  if (!existsSync(codePath)) execFileSync(process.execPath, [...process.execArgv, bundler, codePath]);

  Runtime.install({
    logger: new DefaultLogger("ERROR"),
    telemetryOptions: { logging: { filter: { core: "ERROR", other: "ERROR" } } },
    workerHeartbeatInterval: 0,
  });
  const connection = await NativeConnection.connect({ address: server?.address });
  const listeners = new Map<string, Listener>();
  const worker = await Worker.create({
    connection,
    taskQueue: TASK_QUEUE,
    workflowBundle: { codePath },
    activities: activitiesOf(setup, listeners),
    maxCachedWorkflows: SLOTS,
    maxConcurrentWorkflowTaskExecutions: SLOTS,
    maxConcurrentActivityTaskExecutions: SLOTS,
    maxConcurrentLocalActivityExecutions: SLOTS,
    defaultHeartbeatThrottleInterval: HEARTBEAT_MS,
  });
  // If it fails, the rejection ends this process.
  void worker.run();
  const { workflow } = new Client({ connection });

  return {
    open({ onText }) {
      const workflowId = randomUUID();
      const messages: Message[] = [{ role: "system", content: INSTRUCTIONS }];
      let running: Promise<void> | undefined;

      async function run(content: string): Promise<void> {
        messages.push({ role: "user", content });
        listeners.set(workflowId, { onText, transcript: [] });
        const added = await connection.withDeadline(Date.now() + PATIENCE_MS, () =>
          workflow.execute<typeof turn>("turn", {
            workflowId,
            taskQueue: TASK_QUEUE,
            args: [messages, { local: name === "temporal-local" }],
            requestEagerStart: true,
            // The most that the server allows.
            workflowTaskTimeout: "2 minutes",
          }),
        );
        listeners.delete(workflowId);
        messages.push(...added);
      }

      return {
        send(text) {
          running = run(text);
          return running;
        },
        async interrupt(text) {
          try {
            await workflow.getHandle(workflowId).executeUpdate("interrupt", { args: [text] });
          } catch (error) {
            if (!(error instanceof WorkflowNotFoundError)) throw error;
            // The turn ended before the update reached it.
            running = running?.then(() => run(text));
          }
          await running;
        },
      };
    },
  };
}
