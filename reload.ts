// A development server evaluates a module again after an edit, in the same process, and closes nothing. This lets the
// runtime that the module then creates take over from the one that it created before.

import type { AgentDefinition } from "./actors/definition.ts";
import type { Runtime, RuntimeOptions, StartedRuntime } from "./actors/runtime.ts";
import { SafepointError } from "./base/error.ts";
import type { Log } from "./base/log.ts";
import type { Bus } from "./bus/bus.ts";

/** Replaced runtimes stay open as clients for the requests and modules that still hold them, but only this many. */
const KEPT = 8;

/** The module that called `createRuntime`. Its `version` differs once it has been edited, or imported with a new query. */
interface Caller {
  file: string;
  version: string;
}

interface Entry {
  bus: Bus;
  agents: readonly AgentDefinition[];
  caller: Caller;
  /** It resolves to nothing if the start failed. */
  started: Promise<StartedRuntime | undefined>;
  /** The runtimes that it has replaced, oldest first. */
  replaced: Entry[];
}

/** The open runtimes in a bus's place. The record is global, because a reload may evaluate this package again too. */
function runtimesOn(bus: Bus): Set<Entry> {
  const key = Symbol.for("safepoint.runtimes");
  const global = globalThis as {
    [key]?: { named: Map<string, Set<Entry>>; others: WeakMap<Bus, Set<Entry>> };
  };
  global[key] ??= { named: new Map(), others: new WeakMap() };
  const { named, others } = global[key];
  const name = bus.place?.name;
  const entries = (name ? named.get(name) : others.get(bus)) ?? new Set();
  if (name) named.set(name, entries);
  else others.set(bus, entries);
  return entries;
}

export function callerOf(called: (...parameters: never[]) => unknown): Caller {
  const { prepareStackTrace } = Error;
  const trace: { stack?: NodeJS.CallSite[] } = {};
  Error.prepareStackTrace = (_, sites) => sites;
  Error.captureStackTrace(trace, called);
  const site = trace.stack?.[0];
  Error.prepareStackTrace = prepareStackTrace;
  const [file = "", query = ""] = site?.getFileName?.()?.split("?") ?? [];
  return { file, version: `${query} ${site?.getScriptHash?.()}` };
}

/** Starts a runtime, after the earlier ones that it replaces have handed their agents over. */
export async function startOrReplace(
  options: RuntimeOptions,
  { caller, log, start }: { caller: Caller; log: Log; start(bus: Bus): Promise<StartedRuntime> },
): Promise<Runtime> {
  const { NODE_ENV, NEXT_PHASE, NEXT_RUNTIME, IS_NEXT_WORKER } = process.env;
  // `next dev` also evaluates a dynamic route in a short-lived process, to look for its static paths.
  if (NEXT_PHASE === "phase-production-build" || IS_NEXT_WORKER) return DURING_BUILD;
  const { agents = [], replace } = options;
  const open = runtimesOn(options.bus);
  const neighbours = [...open];
  const exclusive = options.bus.place?.exclusive;

  const isReloadOf = (other: Entry): boolean =>
    (other.caller.file === caller.file && other.caller.version !== caller.version) ||
    (NODE_ENV === "development" && twins(agents, other).some(([ours, theirs]) => ours !== theirs));
  const older = neighbours.filter(
    (other) => twins(agents, other).length > 0 && (replace ?? isReloadOf(other)),
  );
  for (const other of replace === undefined ? neighbours : [])
    if (!exclusive && !older.includes(other) && other.caller.file === caller.file)
      warnIfStale(agents, other, log);

  // Next.js evaluates a module once for pages and once for route handlers, in production too.
  const mayShare =
    replace ?? (Boolean(NEXT_RUNTIME) || NODE_ENV === "development" || neighbours.some(isReloadOf));
  const bus = (exclusive && mayShare && neighbours[0]?.bus) || options.bus;
  const replaced = older.flatMap((other) => [...other.replaced.splice(0), other]);
  const starting = (async () => {
    for (const other of older) await (await other.started)?.retire();
    await closeAll(replaced.splice(0, replaced.length - KEPT));
    return start(bus);
  })();
  const entry: Entry = { bus, agents, caller, replaced, started: starting.catch(() => undefined) };
  for (const other of older) open.delete(other);
  open.add(entry);

  const close = async (): Promise<void> => {
    open.delete(entry);
    await closeAll([...replaced.splice(0), entry]);
  };
  try {
    const { retire: _, ...runtime } = await starting;
    // It waits as `close` does, so that it sees a close that was called just before it.
    const health: Runtime["health"] = async (options) => (await starting).health(options);
    return { ...runtime, health, close };
  } catch (error) {
    await close();
    throw error;
  }
}

const closeAll = (entries: readonly Entry[]): Promise<unknown> =>
  Promise.all(entries.map(async ({ started }) => (await started)?.close()));

/** Each of `agents` that `other` runs too, with its definition there. */
const twins = (agents: readonly AgentDefinition[], other: Entry): [AgentDefinition, AgentDefinition][] =>
  agents.flatMap((ours) => {
    const theirs = other.agents.find(({ name }) => name === ours.name);
    return theirs ? [[ours, theirs]] : [];
  });

/** For a reload that cannot be told from a second worker. */
function warnIfStale(agents: readonly AgentDefinition[], other: Entry, log: Log): void {
  const textOf = ({ instructions, tools }: AgentDefinition): string =>
    JSON.stringify(
      [
        instructions,
        Array.isArray(tools) ? tools.map(({ name, description, run }) => [name, description, run]) : tools,
      ],
      (_, value) => (typeof value === "function" ? String(value) : value),
    );
  for (const [ours, theirs] of twins(agents, other)) {
    if (textOf(ours) === textOf(theirs)) continue;
    log.inform(
      `This process already runs "${ours.name}" on this bus with other instructions or tools, so either may answer. ` +
        "Give createRuntime `replace: true` after a hot reload, or `replace: false` to run both.",
    );
  }
}

function refuseDuringBuild(): never {
  const remedy =
    'Use the runtime while a request is served: export `dynamic = "force-dynamic"` from this page.';
  throw new SafepointError("closed", `No agent runs during \`next build\`. ${remedy}`);
}

/** A build evaluates each route in several processes. None of them may lock the store, or take real work. */
const DURING_BUILD: Runtime = {
  agent: refuseDuringBuild,
  list: async () => refuseDuringBuild(),
  find: async () => refuseDuringBuild(),
  health: async () => ({
    ok: false,
    reasons: [{ code: "closed", message: "No agent runs during `next build`." }],
  }),
  export: refuseDuringBuild,
  import: async () => refuseDuringBuild(),
  close: async () => {},
};
