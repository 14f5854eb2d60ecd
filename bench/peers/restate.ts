import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http2";
import type { AddressInfo } from "node:net";
import * as restate from "@restatedev/restate-sdk";
import { connect } from "@restatedev/restate-sdk-clients";
import type { Setup, Storage, Subject } from "../subjects/subject.ts";
import { INSTRUCTIONS } from "../workload.ts";
import { type Message, modelCall } from "./model-call.ts";

interface Interruption {
  instead: string;
}

/** What a running turn shares with the application, in this process and not through the server. */
interface Listener {
  onText(text: string): void;
  awakeableId?: string;
}

/**
 * One virtual object for each conversation. Each model call and each tool call is a `ctx.run`, which journals only
 * its result, and the transcript is saved once a turn.
 */
function agentOf({ baseURL, work }: Setup, listeners: Map<string, Listener>) {
  const callModel = modelCall(baseURL);

  async function send(ctx: restate.ObjectContext, turn: { text: string; awakeable: boolean }): Promise<void> {
    const listener = listeners.get(ctx.key) ?? { onText() {} };
    const messages = (await ctx.get<Message[]>("messages")) ?? [{ role: "system", content: INSTRUCTIONS }];
    messages.push({ role: "user", content: turn.text });
    ctx.set("running", ctx.request().id);

    function nextInterruption(): restate.RestatePromise<Interruption> {
      if (!turn.awakeable) return ctx.signal("interrupt");
      const { id, promise } = ctx.awakeable<Interruption>();
      listener.awakeableId = id;
      return promise;
    }
    let interruption = nextInterruption();

    /** A durable step, unless an interruption comes first. */
    async function step<Result extends Message>(run: (signal: AbortSignal) => Promise<Result>) {
      const controller = new AbortController();
      const first = await restate.RestatePromise.race([ctx.run(() => run(controller.signal)), interruption]);
      if ("instead" in first) {
        controller.abort();
        interruption = nextInterruption();
      }
      return first as Result | Interruption;
    }

    for (;;) {
      const reply = await step((signal) => callModel(messages, listener.onText, signal));
      if ("instead" in reply) {
        messages.push({ role: "user", content: reply.instead });
        continue;
      }
      messages.push(reply);
      const [call] = reply.tool_calls ?? [];
      if (!call) break;
      const answer = (content: string): Message => ({ role: "tool", tool_call_id: call.id, content });
      const result = await step((signal) => work(JSON.parse(call.function.arguments), signal).then(answer));
      if ("instead" in result)
        messages.push(answer("Interrupted."), { role: "user", content: result.instead });
      else messages.push(result);
    }
    ctx.set("messages", messages);
    ctx.clear("running");
  }

  /** A shared handler runs while `send` holds the object's lock. */
  async function interrupt(ctx: restate.ObjectSharedContext, interruption: Interruption): Promise<void> {
    const running = await ctx.get<restate.InvocationId>("running");
    if (!running) throw new restate.TerminalError("No turn is running.");
    ctx.invocation(running).signal<Interruption>("interrupt").resolve(interruption);
  }

  return restate.object({
    name: "agent",
    handlers: { send, interrupt: restate.handlers.object.shared(interrupt) },
    options: { journalRetention: 0, retryPolicy: { maxAttempts: 1, onMaxAttempts: "kill" } },
  });
}

export async function create(setup: Setup, { server }: Storage): Promise<Subject> {
  const listeners = new Map<string, Listener>();
  const agent = agentOf(setup, listeners);
  const endpoint = createServer(restate.createEndpointHandler({ services: [agent] })).listen(0, "127.0.0.1");
  await once(endpoint, "listening");
  const registered = await fetch(`http://${server?.adminAddress}/deployments`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ uri: `http://127.0.0.1:${(endpoint.address() as AddressInfo).port}` }),
  });
  if (!registered.ok) throw new Error(`Restate refused the service: ${await registered.text()}`);
  const ingress = connect({ url: `http://${server?.address}` });

  return {
    stores: true,
    open({ onText, variant }) {
      const key = randomUUID();
      const client = ingress.objectClient(agent, key);
      const listener: Listener = { onText };
      let turn: PromiseLike<void> | undefined;
      return {
        async send(text) {
          listeners.set(key, listener);
          turn = client.send({ text, awakeable: variant === "by an awakeable" });
          await turn;
          listeners.delete(key);
        },
        async interrupt(instead) {
          const { awakeableId } = listener;
          await (awakeableId
            ? ingress.resolveAwakeable(awakeableId, { instead })
            : client.interrupt({ instead }));
          await turn;
        },
      };
    },
  };
}
