import type { ToolCall } from "./message.ts";

/** From this failure on, the model is told. */
const TELL_AT = 3;

/** Notices that a model makes one call again and again, with the same arguments, though it fails each time. */
export class Repeats {
  /** The calls that have no result yet. */
  readonly #pending = new Map<string, string>();
  readonly #failures = new Map<string, number>();

  noteCall({ id, name, arguments: input }: ToolCall): void {
    this.#pending.set(id, `${name} ${input}`);
  }

  /** Takes the status of a call or of a task. Returns the line to add to its result, or an empty one. */
  noteStatus(id: string, status: string): string {
    const call = this.#pending.get(id);
    if (call === undefined || status === "background" || status === "notice" || status === "running")
      return "";
    this.#pending.delete(id);
    if (status === "ok" || status === "completed") this.#failures.delete(call);
    if (status !== "error" && status !== "timeout" && status !== "failed") return "";
    const count = (this.#failures.get(call) ?? 0) + 1;
    this.#failures.set(call, count);
    return count < TELL_AT
      ? ""
      : `\n\n[Correction] Call ${id} has now failed ${count} times in a row with these same arguments. ` +
          "Do not repeat it: try something else, or say what went wrong.";
  }

  /** The user has spoken, and may have mended the cause. */
  reset(): void {
    this.#failures.clear();
  }
}
