import type { Address } from "../../base/address.ts";
import type { Need } from "../../machines/needs.ts";
import type { AgentStatus } from "../../machines/status.ts";
import { gist, nameOf } from "./describe.ts";
import type { Line } from "./line.ts";

/** All but what waits for the person. */
export function describeStatus(address: Address, status: AgentStatus, needs: readonly Need[]): Line[] {
  const { state, parent, parked, waitingForModel: wait, waiting, calls, tasks, tokens, metadata } = status;
  const lines: (Line | false | undefined)[] = [
    { text: nameOf(address), color: "bold" },
    { label: "state", text: state },
    parent && { label: "parent", text: nameOf(parent) },
    parked && {
      label: "parked",
      text: "It crashed its worker too often. Mend the cause, and resume it.",
      color: "red",
    },
    needs.includes("failed") && {
      label: "failed",
      text: "Its last turn failed. Its history says why.",
      color: "red",
    },
    wait && { label: "provider", text: wait.message, note: `next try at ${wait.retryAt}`, color: "yellow" },
    waiting.length > 0 && {
      label: "unread",
      text: `${waiting.length} event${waiting.length > 1 ? "s" : ""}`,
    },
    ...calls.map(
      ({ id, name, started, approval }) =>
        !approval && { label: "call", text: `${name} ${started ? "running" : "not started"}`, note: id },
    ),
    ...tasks.map(({ id, name, state, progress, agent }) => ({
      label: "task",
      text: gist(`${name} ${state}${agent ? ` in ${nameOf(agent)}` : ""}${progress ? `: ${progress}` : ""}`),
      note: id,
    })),
    { label: "tokens", text: String(tokens) },
    Object.keys(metadata).length > 0 && { label: "metadata", text: JSON.stringify(metadata) },
  ];
  return lines.filter((line) => typeof line === "object");
}
