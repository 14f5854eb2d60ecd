// A worker whose model answers at once, in process: worker.js <NATS address> <namespace>
import { once } from "node:events";
import { createRuntime, defineTool, type Model, natsBus, timerTools, webhookChannel } from "../../index.ts";
import { now, WEBHOOK_TOKEN } from "../workload.ts";

/** `count` is the webhook's port, the calls that have started or been aborted so far, or CPU time in ms. */
export interface Signal {
  type: "ready" | "started" | "aborted" | "asked" | "cpu";
  at: number;
  count: number;
}

const [servers, namespace] = process.argv.slice(2);
const counts = { started: 0, aborted: 0 };
const tell = (type: Signal["type"], count: number): unknown => process.send?.({ type, at: now(), count });

const hang = defineTool({
  name: "hang",
  description: "Runs until it is aborted.",
  readOnly: true,
  async run(_, { signal }) {
    tell("started", ++counts.started);
    await once(signal, "abort");
    tell("aborted", ++counts.aborted);
    throw signal.reason;
  },
});

const model: Model = {
  async generate({ messages }) {
    const order = messages.length === 1 ? (messages[0]?.text ?? "") : "";
    const spawn = { name: "spawn_agent", arguments: '{"agent":"bench","task":"hang"}' };
    const children = Array.from({ length: Number(/^spawn (\d+)/.exec(order)?.[1] ?? 0) }, () => spawn);
    return { text: "Ok.", calls: order.endsWith("hang") ? [{ name: "hang", arguments: "{}" }] : children };
  },
};

/** It sets a timer when told how long to wait, and signals whatever else wakes it. */
const sleeper: Model = {
  async generate({ messages }) {
    const last = messages.at(-1);
    const wait = /wait (\w+)/.exec(last?.text ?? "")?.[1];
    if (wait)
      return {
        text: "",
        calls: [{ name: "set_timer", arguments: JSON.stringify({ in: wait, note: "Up." }) }],
      };
    if (last?.role !== "tool") tell("asked", 0);
    return { text: "Ok.", calls: [] };
  },
};

const to = { kind: "sleeper", name: "hooked" };
const hook = webhookChannel({ port: 0, scheme: "bearer", secret: WEBHOOK_TOKEN, perMinute: 1e6, to });

await createRuntime({
  agents: [
    { name: "bench", model, tools: [hang], subagents: ["bench"], limits: { children: 1000 } },
    { name: "sleeper", model: sleeper, tools: timerTools() },
  ],
  channels: [hook],
  bus: natsBus({ servers, namespace }),
});
process.on("message", () => {
  const { user, system } = process.cpuUsage();
  tell("cpu", (user + system) / 1000);
});
process.on("disconnect", () => process.exit());
tell("ready", Number(new URL(hook.url ?? "").port));
