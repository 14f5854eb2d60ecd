import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { connect } from "nats";
import OpenAI from "openai7";
import { z } from "zod";
import {
  type AgentHandle,
  createRuntime,
  defineTool,
  embeddedBus,
  memoryBus,
  natsBus,
  type OpenaiModelOptions,
  openaiModel,
} from "../../index.ts";
import { INSTRUCTIONS, MAX_STEPS, TOOL } from "../workload.ts";
import type { Launch } from "./catalog.ts";
import type { Conversation, Setup, Subject } from "./subject.ts";

/** No other subject limits its open requests, so this is above the largest crowd. */
const CONCURRENCY = 10_000;

function busOf({ name, dir, server }: Launch, namespace: string) {
  if (server) return natsBus({ servers: server.address, namespace });
  return name === "embeddedBus" ? embeddedBus({ dir: join(dir, namespace) }) : memoryBus();
}

/** Safepoint as it is used: validation and journal on, and a listener that takes every delta. */
export async function create({ baseURL, work }: Setup, launch: Launch): Promise<Subject> {
  const namespace = randomUUID();
  // The repository's own types are those of `openai` 6.
  const client = new OpenAI({ baseURL, apiKey: "mock" }) as unknown as OpenaiModelOptions["client"];
  const model = openaiModel({ client, model: "mock", retries: 0, concurrency: CONCURRENCY });
  const tool = defineTool({
    ...TOOL,
    input: z.object({ id: z.string() }),
    run: (input, { signal }) => work(input, signal),
  });
  const runtime = await createRuntime({
    agents: [{ name: "bench", instructions: INSTRUCTIONS, model, tools: [tool] }],
    bus: busOf(launch, namespace),
    limits: { stepsPerTurn: MAX_STEPS, idleMs: launch.idleMs },
  });
  const publisher = launch.server && (await connect({ servers: launch.server.address }));

  return {
    stores: true,
    open({ onText, variant }): Conversation & { handle: AgentHandle } {
      const handle = runtime.agent("bench", randomUUID());
      let replied: Promise<void> | undefined;

      async function listen(): Promise<void> {
        for await (const news of handle.outputs()) {
          if (news.type === "text") onText(news.text);
          if (news.type === "error") throw new Error(news.message);
          if (news.type === "reply") return;
        }
        throw new Error("The runtime closed.");
      }

      /** An interrupt finds the turn's listener in place, as it would in an application. */
      async function turn(post: () => unknown): Promise<void> {
        replied ??= listen().finally(() => {
          replied = undefined;
        });
        await Promise.all([replied, post()]);
      }

      const interrupt = (text: string) =>
        variant === "from a NATS publisher"
          ? publisher?.publish(`${namespace}.agent.interrupt.bench.${handle.address.name}`, text)
          : handle.interrupt(text);

      return {
        handle,
        send: (text) => turn(() => handle.send(text)),
        interrupt: (text) => turn(() => interrupt(text)),
      };
    },
  };
}
