// safepoint serve examples/publishers/shop.ts --nats 127.0.0.1:4222
// An agent for the publishers to drive. Its model is a script, so it needs no key.
import { setTimeout as sleep } from "node:timers/promises";
import { defineAgent, defineTool } from "safepoint";
import { scriptedModel } from "safepoint/simulator";

const refund = defineTool({
  name: "refund",
  description: "Refund the order.",
  needsApproval: true,
  run: () => "Refunded.",
});

const stocktake = defineTool({
  name: "stocktake",
  description: "Count the stock, which takes ten minutes.",
  run: (_, { signal }) => sleep(600_000, "All there.", { signal }),
});

/** A message that ends in a tool's name calls that tool. Any other is echoed, as is a tool's result. */
const model = scriptedModel({
  turn({ messages }) {
    const { role, text = "" } = messages.at(-1) ?? {};
    const name = role === "user" && /(refund|stocktake)\W*$/i.exec(text)?.[1];
    return name ? { calls: [{ name: name.toLowerCase() }] } : `I read: ${text}`;
  },
  summary: () => "I have echoed many messages.",
});

export default defineAgent({ name: "shop", model, tools: [refund, stocktake], router: false });
