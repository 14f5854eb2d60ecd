import { z } from "zod";
import { asSafepointError, messageOf, SafepointError } from "../../base/error.ts";
import type { PluginCommand } from "../../bus/command.ts";
import type { AgentEvent, Metadata } from "../../machines/event.ts";
import type { Output } from "../../machines/output.ts";
import type { Lifecycle } from "../../machines/step.ts";
import type { Agent } from "../agent/agent.ts";
import { emitError, ensureCreated } from "../agent/agent.ts";
import type { Plugin, PluginAgent } from "./plugin.ts";
import { createPluginAgent } from "./plugin-agent.ts";

type Rejection = { reject: string } | undefined;

/** Calls one agent's plugins. A plugin that lacks a member costs nothing there. */
export class PluginRunner {
  readonly all: readonly Plugin<unknown>[];
  readonly #agent: Agent;
  #views = new Map<Plugin<unknown>, PluginAgent<unknown>>();
  readonly #undelivered: { plugin: Plugin<unknown>; event: Lifecycle | Output }[] = [];
  readonly #byMember = new Map<string, Plugin<unknown>[]>();
  #isDelivering = false;
  /** The inbox message that `admit` was last asked about. It has no `answer` until all plugins have given theirs. */
  #asked: { seq: number; answer?: { rejection: Rejection } } | undefined;

  constructor(agent: Agent, plugins: readonly Plugin<unknown>[]) {
    this.#agent = agent;
    this.all = plugins;
  }

  named(name: string): Plugin<unknown> | undefined {
    return this.all.find((plugin) => plugin.name === name);
  }

  having(member: keyof Plugin<unknown>): readonly Plugin<unknown>[] {
    const plugins = this.#byMember.get(member) ?? this.all.filter((plugin) => plugin[member]);
    this.#byMember.set(member, plugins);
    return plugins;
  }

  /** Only the name of the given plugin counts. `metadata` is that of a call or a side session. */
  viewFor<Data>({ name }: Plugin<Data>, metadata?: Metadata): PluginAgent<Data> {
    const plugin = this.named(name);
    if (!plugin)
      throw new SafepointError("invalid_config", `${this.#agent.address.kind} has no plugin ${name}.`);
    const views = this.#views;
    const view =
      views.get(plugin) ?? createPluginAgent<unknown>(this.#agent, plugin, () => views === this.#views);
    views.set(plugin, view);
    if (!metadata || metadata === this.#agent.context().metadata) return view as PluginAgent<Data>;
    const get = (target: object, key: PropertyKey): unknown =>
      key === "metadata" ? structuredClone(metadata) : Reflect.get(target, key);
    return new Proxy(view, { get }) as PluginAgent<Data>;
  }

  /** Cuts off the plugins' work so far, which must not change an agent that is deleted or gone. */
  revokeViews(): void {
    this.#views = new Map();
  }

  /** Calls `member` on each plugin that has it, and gathers the results in the plugins' order. */
  ask<Result>(
    member: "beforeModel" | "tools" | "prompt",
    call: (plugin: Plugin<unknown>, agent: PluginAgent<unknown>) => Result,
    metadata?: Metadata,
  ): Promise<Awaited<Result>[]> {
    const ask = async (plugin: Plugin<unknown>): Promise<Awaited<Result>> => {
      try {
        return await call(plugin, this.viewFor(plugin, metadata));
      } catch (cause) {
        if (cause instanceof SafepointError) throw cause;
        const problem = `Failure in the ${member} function of the plugin ${plugin.name}: ${messageOf(cause)}`;
        throw new SafepointError("hook_failed", problem, { cause });
      }
    };
    return Promise.all(this.having(member).map(ask));
  }

  /** Keeps the event for `deliver`, since a listener that ran inside a transition would not see its own changes. */
  notify(event: Lifecycle | Output): void {
    for (const plugin of this.having("on"))
      if (plugin.on?.[event.type]) this.#undelivered.push({ plugin, event });
  }

  deliver(): void {
    if (this.#isDelivering || this.#undelivered.length === 0) return;
    this.#isDelivering = true;
    // The loop also visits the events that its listeners cause.
    for (const { plugin, event } of this.#undelivered) {
      const listen = (): unknown =>
        plugin.on?.[event.type]?.(structuredClone(event) as never, this.viewFor(plugin));
      this.#guard(listen, `The plugin ${plugin.name} failed on ${event.type}.`, event.type === "error");
    }
    this.#undelivered.length = 0;
    this.#isDelivering = false;
  }

  /** `early` says that the command is still behind a backlog, and will come again in its turn. */
  command({ plugin: name, command, body }: PluginCommand, { early }: { early: boolean }): void {
    const plugin = this.all.find(
      (each) => (name ?? each.name) === each.name && Object.hasOwn(each.commands ?? {}, command),
    );
    if (early && !plugin?.idempotentCommands?.includes(command)) return;
    this.#guard(
      () => {
        if (!plugin) throw new SafepointError("invalid_request", "No plugin of this kind has that command.");
        return plugin.commands?.[command]?.(body, this.viewFor(plugin));
      },
      `The command ${command} of the plugin ${plugin?.name ?? name} failed.`,
    );
    // A record makes the agent exist, so that it is listed and can be found to be deleted.
    if (this.#agent.context().chores.some(({ type }) => type === plugin?.name)) ensureCreated(this.#agent);
  }

  /** The inbox waits while this is true. */
  get isAdmitting(): boolean {
    return this.#asked !== undefined && !this.#asked.answer;
  }

  /** Whether no plugin objects to the event or needs time for it. */
  admitsAtOnce(event: AgentEvent): boolean {
    return this.#askAdmit(event).every((answer) => answer === undefined);
  }

  /** After `pending`, the inbox is resumed once the answer is there, and must ask again. */
  admit(event: AgentEvent, seq: number): Rejection | "pending" {
    if (this.#asked?.seq === seq) return this.#asked.answer ? this.#asked.answer.rejection : "pending";
    const answers = this.#askAdmit(event);
    if (!answers.some((answer) => answer instanceof Promise)) return (answers as Rejection[]).find(Boolean);
    const { jobs, limits, inbox } = this.#agent;
    const done = (rejection: Rejection): void => {
      this.#asked = { seq, answer: { rejection } };
      inbox.resume();
    };
    this.#asked = { seq };
    jobs.run("admit", {
      ms: limits.hookMs,
      work: async () => (await Promise.all(answers)).map(readRejection).find(Boolean),
      done,
      failed: (error) => done(this.#rejectUnchecked(event, error)),
    });
    return "pending";
  }

  #askAdmit(event: AgentEvent): (Rejection | Promise<unknown>)[] {
    const asked = this.all.filter(({ admit, admitField }) => admit && (!admitField || event[admitField]));
    return asked.map((plugin) => {
      try {
        const answer = plugin.admit?.(structuredClone(event), this.viewFor(plugin));
        if (!(answer instanceof Promise)) return readRejection(answer);
        answer.catch(() => {}); // `admit` reports the failure.
        return answer;
      } catch (error) {
        return this.#rejectUnchecked(event, error);
      }
    });
  }

  #rejectUnchecked({ id }: AgentEvent, error: unknown): Rejection {
    emitError(
      this.#agent,
      asSafepointError(error, "hook_failed"),
      `Event ${id} was rejected, since it could not be checked.`,
    );
    return { reject: "The event could not be checked." };
  }

  /** A listener for errors has its own failure only logged, since an output would call it again. */
  #guard(work: () => unknown, consequence: string, onlyLog = false): void {
    const agent = this.#agent;
    try {
      const result = work();
      if (result instanceof Promise) result.catch(agent.report);
    } catch (error) {
      if (onlyLog) agent.report(error);
      else emitError(agent, asSafepointError(error, "hook_failed"), consequence);
    }
  }
}

const rejectionSchema = z.object({ reject: z.string() }).optional();

function readRejection(answer: unknown): Rejection {
  const { success, data } = rejectionSchema.safeParse(answer);
  if (success) return data;
  throw new Error("admit must return { reject } or nothing.");
}
