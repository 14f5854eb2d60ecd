import type { Entry } from "../../machines/entry.ts";
import { isInbound, textOf } from "../../machines/event.ts";
import { lastFailure } from "../../machines/needs.ts";
import { excerpt } from "../commit.ts";
import { isDenial } from "../denial.ts";

/** The agent's last turn has `failed`, a call was `denied` since its last message, or it waits for its `provider`. */
export interface Trouble {
  status: "failed" | "denied" | "provider";
  text: string;
}

/** The trajectory tells, so it outlasts a snapshot, and a reset or a rewind clears it. */
export function troubleIn(entries: readonly Entry[]): Trouble | undefined {
  const failure = lastFailure(entries);
  if (failure) return { status: "failed", text: excerpt(`${failure.code}: ${failure.message}`) };
  const start = entries.findLastIndex(
    (entry) =>
      entry.type === "events" &&
      entry.items.some(({ event, note }) => !note && isInbound(event) && !event.task),
  );
  const names = new Map<string, string>();
  let denied: string | undefined;
  for (const entry of entries.slice(Math.max(start, 0))) {
    if (entry.type === "assistant") {
      for (const { id, name } of entry.calls) names.set(id, name);
    } else if (entry.type === "result" && isDenial(entry)) denied = names.get(entry.callId) ?? "a call";
    else if (entry.type === "events") {
      for (const { call, content } of entry.items.map(({ event }) => event))
        if (call && isDenial({ status: call.status, text: textOf(content) })) denied = call.name;
    }
  }
  return denied ? { status: "denied", text: `${excerpt(denied, 64)} was denied` } : undefined;
}
