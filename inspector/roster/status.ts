import type { Row } from "./summary.ts";

export type Status = ReturnType<typeof statusOf>;

/** The one word for an agent. What an operator most needs to know comes first. */
export function statusOf(row: Omit<Row, "status">) {
  const { state, trouble, tasks, ended } = row;
  if (row.problem) return "unreadable";
  if (row.parked) return "parked";
  if (row.approvals) return "approval";
  if (state === "thinking" && trouble?.status === "provider") return "provider";
  if (state !== "idle") return state ?? "reading";
  if (row.asks) return "question";
  if (row.stopping) return "stopping";
  if (trouble?.status === "failed") return "failed";
  if (row.halted && !tasks && ended !== "done") return "halted";
  if (trouble?.status === "denied") return "denied";
  return ended ?? (tasks ? "waiting" : "idle");
}
