import { randomUUID } from "node:crypto";
import { z } from "zod";
import { commandMessage } from "../../actors/client/commands.ts";
import type { AgentHandle } from "../../actors/client/handle.ts";
import type { Runtime } from "../../actors/runtime.ts";
import { type AgentKey, addressOf, keyOf, kindOf } from "../../base/address.ts";
import { within } from "../../base/clock.ts";
import { SafepointError } from "../../base/error.ts";
import { KeyedQueue } from "../../base/keyed-queue.ts";
import type { BusConnection } from "../../bus/bus.ts";
import { strategySchema } from "../../machines/event.ts";
import type { Journals } from "../past/journals.ts";
import { readUnread } from "./unread.ts";

export const agentSchema = z
  .string()
  .regex(/^[^.]+\../s, "expected <kind>.<name>")
  .transform((agent) => keyOf(addressOf(agent as AgentKey)));

const control = <const Action extends string[], Shape extends z.ZodRawShape>(actions: Action, shape: Shape) =>
  z.strictObject({ action: z.literal(actions), agent: agentSchema, ...shape });

export const controlSchema = z.discriminatedUnion("action", [
  control(["send"], { text: z.string().min(1), strategy: strategySchema.optional() }),
  control(["approve"], {
    callId: z.string(),
    approved: z.boolean(),
    reason: z.string().max(2000).optional(),
  }),
  control(["rewind"], { before: z.string().min(1) }),
  control(["halt", "resume", "reset", "delete"], {}),
]);
export type Control = z.infer<typeof controlSchema>;
type Decision = Extract<Control, { action: "approve" }>;

/** What has become of a control. One that is refused, or fails, gets an error in its place. */
export interface Receipt {
  /** It is `done`; or `stored` for a worker that runs; or stored while there is `no worker`; or still `under way`. */
  status: "done" | "stored" | "no worker" | "under way";
}

interface Options {
  bus: BusConnection;
  runtime: Runtime;
  journals: Journals;
  report(error: unknown): void;
}

/** Short of what proxies allow a silent request. */
const ANSWER_MS = 25_000;

const refusal = (problem: string): SafepointError => new SafepointError("invalid_request", problem);

/** Carries out what an operator asks for, and tells how far that has come. */
export class Controls {
  readonly #options: Options;
  /** A second decision on a call must find the first. */
  readonly #decisions = new KeyedQueue();

  constructor(options: Options) {
    this.#options = options;
  }

  async carryOut(control: Control): Promise<Receipt> {
    const status = this.#run(control);
    if (await within(ANSWER_MS, Promise.allSettled([status]))) return { status: await status };
    status.catch(this.#options.report);
    return { status: "under way" };
  }

  async #run(control: Control): Promise<Receipt["status"]> {
    const { kind, name } = addressOf(control.agent);
    const agent = this.#options.runtime.agent(kind, name);
    switch (control.action) {
      case "approve":
        return this.#decisions.run(`${control.agent} ${control.callId}`, () => this.#decide(agent, control));
      case "send": {
        const { text, strategy } = control;
        // On the interrupt subject these two overtake a backlog.
        await agent[strategy === "cancel" || strategy === "preempt" ? "interrupt" : "send"](text, {
          strategy,
        });
        break;
      }
      case "halt":
        await agent.interrupt();
        break;
      case "resume":
        if (!(await agent.status()).parked) throw refusal("The agent is not parked.");
        await agent.resume();
        break;
      default:
        // Stored now, it could erase a conversation days later.
        if (!(await this.#options.bus.isServed(kind)))
          throw refusal(`No worker serves "${kind}", so nothing was changed. Start one, and try again.`);
        await (control.action === "rewind"
          ? agent.rewind({ before: control.before })
          : agent[control.action]());
        return "done";
    }
    // It is stored, so a fault from here on is no failure.
    return (await this.#options.bus.isServed(kind).catch(() => true)) ? "stored" : "no worker";
  }

  async #decide(handle: AgentHandle, { action, agent, ...decision }: Decision): Promise<Receipt["status"]> {
    const { bus, journals } = this.#options;
    if (await bus.isServed(kindOf(agent))) return handle.approve(decision).then(() => "done");

    // The handle would wait for a worker, and then give up.
    const { callId } = decision;
    if (!(await handle.status()).calls.some(({ id, approval }) => id === callId && approval))
      throw refusal(`Call ${callId} is not waiting for approval.`);
    const { decisions } = await readUnread(bus, agent, (await journals.read(agent)).cursor);
    const first = decisions.find((each) => each.callId === callId);
    if (first?.approved)
      throw refusal(
        "It was approved before, and the first decision stands. To keep it from running, halt the agent.",
      );
    if (first) throw refusal("It was denied before, and the first decision stands.");
    await bus.publish(agent, commandMessage({ command: action, id: randomUUID(), ...decision }));
    return "no worker";
  }
}
