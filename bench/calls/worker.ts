// A worker that takes calls: worker.js <NATS address> <the carrier's options, as JSON>
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { createRuntime, type Model, natsBus } from "../../index.ts";
import { type Carrier, createPhone, twilioCarrier } from "../../integrations/call/index.ts";
import { now } from "../workload.ts";
import { FIRST_TOKEN_MS, REPLY, TOKEN_MS, turnIn } from "./conversation.ts";

/** The model's side of one turn. `isApart` says that the call's line is on another worker. */
export interface ModelTimes {
  turn: string;
  askedAt: number;
  firstTokenAt: number;
  isApart: boolean;
}

/** The worker sends one when it is ready, and one for each message. */
export interface Report {
  port: number;
  cpuMs: number;
  turns: ModelTimes[];
}

const [servers, options = ""] = process.argv.slice(2);
const turns: ModelTimes[] = [];
/** The callers whose lines are here. */
const lines = new Set<string>();

const model: Model = {
  async generate({ messages, signal, onText }) {
    const askedAt = now();
    const { turn, caller } = turnIn(messages.at(-1)?.text ?? "") ?? {};
    await sleep(FIRST_TOKEN_MS, undefined, { signal });
    if (turn && caller) turns.push({ turn, askedAt, firstTokenAt: now(), isApart: !lines.has(caller) });
    for (const token of REPLY) {
      onText(token);
      await sleep(TOKEN_MS);
      signal.throwIfAborted();
    }
    return { text: REPLY.join(""), calls: [] };
  },
};

const twilio = twilioCarrier(JSON.parse(options));
const carrier: Carrier = {
  ...twilio,
  listen: (link) =>
    twilio.listen({
      ...link,
      connected(call, line) {
        lines.add(call.reference);
        return link.connected(call, line);
      },
    }),
};
const phone = createPhone({ carrier, answer: ({ from }) => ({ name: from.slice(1) }) });
await createRuntime({
  agents: [{ name: "call", model, plugins: [phone.plugin], messaging: {} }],
  bus: natsBus({ servers, namespace: "bench" }),
});

const server = createServer(getRequestListener(twilio.fetch)).on("upgrade", twilio.upgrade);
await once(server.listen(0, "127.0.0.1"), "listening");

function report(): void {
  const { user, system } = process.cpuUsage();
  const { port } = server.address() as AddressInfo;
  process.send?.({ port, cpuMs: (user + system) / 1000, turns } satisfies Report);
}
process.on("message", report).on("disconnect", () => process.exit());
report();
