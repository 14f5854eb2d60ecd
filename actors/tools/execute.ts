import type { Attachment } from "../../base/attachment.ts";
import { Shown } from "../../base/attachment.ts";
import { messageOf } from "../../base/error.ts";
import { parseArguments } from "../../base/schema/bigint-json.ts";
import { validate } from "../../base/schema/input-schema.ts";
import { clip, quote, toText } from "../../base/text.ts";
import { explain } from "../../base/validation.ts";
import type { Remote } from "../../machines/context.ts";
import type { Tool, ToolContext } from "./tool.ts";

export interface Executed {
  status: "ok" | "error";
  text: string;
  deferred?: Deferral;
  /** What it threw. */
  error?: unknown;
  images?: Attachment[];
}

/** What `context.defer()` returns. */
export class Deferral {
  readonly child: Remote["child"];
  readonly deadline: number | undefined;

  constructor({ child, deadline }: Partial<Remote>) {
    this.child = child;
    this.deadline = deadline;
  }
}

/** A call that may run, or what to tell the model in place of running it. */
export type Checked = { tool: Tool; input: unknown } | { fault: string };

/** Finds a call's tool, and validates its arguments. It never rejects. */
export async function checkCall(
  call: { name: string; arguments: string },
  tools: readonly Tool[],
): Promise<Checked> {
  const tool = tools.find(({ name }) => name === call.name);
  if (!tool) {
    const names = tools.map(({ name }) => name).join(", ") || "none";
    return { fault: `There is no tool ${quote(clip(call.name, 100))}. The tools are: ${names}.` };
  }
  try {
    const parsed = await validate(tool.input, parseArguments(call.arguments));
    return parsed.issues
      ? { fault: `Invalid arguments. ${explain(parsed)}.` }
      : { tool, input: parsed.value };
  } catch (error) {
    return { fault: `Invalid arguments. ${messageOf(error)}` };
  }
}

/** Starts the tool before it returns, and never rejects. */
export async function execute(tool: Tool, input: unknown, context: ToolContext): Promise<Executed> {
  try {
    const value = await tool.run(input, context);
    return value instanceof Shown
      ? { status: "ok", text: toText(value.value), images: value.images }
      : { status: "ok", text: toText(value), ...(value instanceof Deferral && { deferred: value }) };
  } catch (error) {
    return { status: "error", text: `Error: ${messageOf(error)}`, error };
  }
}
