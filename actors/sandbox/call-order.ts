// The calls of one message start together, and each is logged before it runs, which can reorder them.
// On a desktop a click must still come before the typing that follows it.
import { keyOf } from "../../bus/address.ts";
import type { Tool, ToolContext } from "../tools/tool.ts";

const lastOf = new Map<string, Promise<void>>();
const releases = new WeakMap<ToolContext, () => void>();

/** The tool, with each call waiting for the agent's earlier calls of such tools. */
export const inCallOrder = (tool: Tool, dir: string): Tool => ({
  ...tool,
  async run(input, context) {
    const line = `${dir} ${keyOf(context.address)}`;
    const before = lastOf.get(line);
    const mine = new Promise<void>((resolve) => releases.set(context, resolve));
    lastOf.set(line, mine);
    void mine.then(() => lastOf.get(line) === mine && lastOf.delete(line));
    await before;
    try {
      return await tool.run(input, context);
    } finally {
      letNextCallIn(context);
    }
  },
});

/** For a call that goes on for long. */
export const letNextCallIn = (context: ToolContext): void => releases.get(context)?.();
