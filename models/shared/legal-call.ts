import type { ToolCall } from "../../actors/index.ts";
import { parseObject } from "./json.ts";

/** A model may write a name or arguments that its own server refuses to read back. */
export const legalCall = (call: ToolCall): { name: string; arguments: string } => ({
  name: call.name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed",
  arguments: parseObject(call.arguments) ? call.arguments : "{}",
});
