import { recordsIn } from "../../actors/plugin/records.ts";
import { keyOf } from "../../base/address.ts";
import { awaitsApproval, type Call, isForeground, type StoredContext } from "../../machines/context.ts";
import { textOf } from "../../machines/event.ts";
import { timers } from "../../plugins/timers/timers.ts";
import { excerpt } from "../commit.ts";

const LONGEST_LIST = 50;

/** The first of a list, and how long it is. */
const head = <Item, Shown>(items: readonly Item[], show: (item: Item) => Shown) => ({
  count: items.length,
  items: items.slice(0, LONGEST_LIST).map(show),
});

const showCall = ({ id, name, arguments: input, phase, task, progress, remote }: Call) => ({
  id,
  name: remote?.child?.kind ?? name,
  text: excerpt(remote?.child?.task ?? input),
  state: task ?? (phase === "held" ? "at the gate" : phase),
  progress,
  agent: remote?.child && keyOf(remote.child),
});

/** The agent's queue, calls and timers. Its metadata is left out, since that may hold what the page's reader may not see. */
export function workOf(context: StoredContext) {
  const { queue, calls } = context;
  const tasks = calls.filter((call) => !isForeground(call));
  const isRunning = ({ task }: Call): number => Number(task === "running");
  return {
    // Whole, since a person decides by them.
    approvals: head(calls.filter(awaitsApproval), ({ id, name, arguments: input, approval }) => ({
      id,
      name,
      arguments: input,
      reason: approval?.reason,
    })),
    queue: head(queue, ({ id, event, stage, note }) => ({
      id,
      name: excerpt(event.source.type, 40),
      text: excerpt(textOf(event.content)),
      state: note?.type ?? stage,
    })),
    phases: [...new Set(calls.map(({ phase }) => phase))].map((phase) => ({
      phase,
      ...head(
        calls.filter((call) => call.phase === phase),
        (call) => excerpt(call.remote?.child?.kind ?? call.name, 40),
      ),
    })),
    calls: head(calls.filter(isForeground), showCall),
    tasks: head(
      tasks.sort((a, b) => isRunning(b) - isRunning(a)),
      showCall,
    ),
    timers: head(recordsIn(context.chores, timers), ({ id, data, at }) => ({
      id,
      name: data.repeat ? "repeats" : "once",
      text: excerpt(data.note),
      when: at,
    })),
  };
}
