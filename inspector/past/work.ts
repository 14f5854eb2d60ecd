import { recordsIn } from "../../actors/plugin/records.ts";
import { keyOf } from "../../base/address.ts";
import { awaitsApproval, type Call, isForeground, type StoredContext } from "../../machines/context.ts";
import { textOf } from "../../machines/event.ts";
import { timers } from "../../plugins/timers/timers.ts";
import { excerpt } from "../commit.ts";

const LONGEST_LIST = 50;

/** How a call really ended, where its state as a task does not tell. */
type EndOf = (callId: string) => string | undefined;

/** The first of a list, and how long it is. */
const head = <Item, Shown>(items: readonly Item[], show: (item: Item) => Shown) => ({
  count: items.length,
  items: items.slice(0, LONGEST_LIST).map(show),
});

function stateOf(call: Call, endOf: EndOf): string {
  const { id, phase, task } = call;
  if (awaitsApproval(call)) return "approval";
  // A task counts as cancelled from the moment that it is asked to stop.
  if (phase === "stopping") return phase;
  if (phase === "over") return endOf(id) ?? task ?? phase;
  return phase === "held" ? "at the gate" : phase;
}

/** The agent's queue, calls and timers. Its metadata is left out, since that may hold what the page's reader may not see. */
export function workOf(context: StoredContext, endOf: EndOf) {
  const { queue, calls } = context;
  const tasks = calls.filter((call) => !isForeground(call));
  const isRunning = ({ phase }: Call): number => Number(phase !== "over");
  const showCall = (call: Call) => ({
    id: call.id,
    name: call.remote?.child?.kind ?? call.name,
    text: excerpt(call.remote?.child?.task ?? call.arguments),
    state: stateOf(call, endOf),
    progress: call.progress,
    agent: call.remote?.child && keyOf(call.remote.child),
  });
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
