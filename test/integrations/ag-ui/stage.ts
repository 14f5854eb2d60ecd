import { HttpAgent } from "@ag-ui/client";
import { createRuntime, defineTool, memoryBus } from "safepoint";
import { agUiHandler } from "safepoint/ag-ui";
import { scriptedModel } from "safepoint/simulator";
import { expect, onTestFinished, vi } from "vitest";
import { z } from "zod";

export const URL = "http://127.0.0.1/agent";

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

export const tool = (name, run, more) =>
  defineTool({ name, description: name, input: z.looseObject({}), run, ...more });
export const call = (name, input = {}) => ({ calls: [{ name, input }] });
export const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

/** A worker, and a handler on a second runtime that is only a client. The real client calls it with no network. */
export async function stage(script, { bus = memoryBus(), others = [], options, ...definition } = {}) {
  const model = scriptedModel(script);
  const agents = [{ name: "assistant", model, router: false, ...definition }, ...others];
  const worker = await createRuntime({ agents, bus });
  const web = await createRuntime({ bus });
  // The client warns of each event or field that the protocol does not have.
  const warn = vi.spyOn(console, "warn");
  onTestFinished(async () => {
    const warnings = warn.mock.calls.flat();
    warn.mockRestore();
    await web.close();
    await worker.close();
    expect(warnings).toEqual([]);
  });
  const handler = agUiHandler({
    agent: (request, threadId) =>
      request.headers.get("x-user") === "alice" ? web.agent("assistant", threadId) : null,
    ...options,
  });
  const headers = { "x-user": "alice", "content-type": "application/json" };
  const post = (body, init) =>
    handler(
      new Request(URL, {
        method: "POST",
        headers,
        body: JSON.stringify({ threadId: "t", ...body }),
        ...init,
      }),
    );

  function connect(config) {
    const fetch = (url, init) => handler(new Request(url, init));
    const agent = new HttpAgent({
      url: URL,
      threadId: "t",
      headers: { "x-user": "alice" },
      fetch,
      ...config,
    });
    const events = [];
    agent.subscribe({ onEvent: ({ event }) => void events.push(event) });
    /** Resolves with the run's last event. */
    async function run(parameters) {
      events.length = 0;
      await agent.runAgent(parameters);
      return events.at(-1);
    }
    return {
      agent,
      events,
      run,
      act: (safepoint) => run({ forwardedProps: { safepoint } }),
      say(content, id = crypto.randomUUID()) {
        agent.addMessage({ id, role: "user", content });
        return run();
      },
      resume: (...entries) =>
        run({
          resume: agent.pendingInterrupts.map(({ id }, index) => ({ interruptId: id, ...entries[index] })),
        }),
      lines: () => agent.messages.map(lineOf),
    };
  }
  return { model, handler, post, connect, client: connect(), handle: web.agent("assistant", "t"), web };
}

function lineOf({ role, content, toolCalls }) {
  if (toolCalls) return `call: ${toolCalls[0].function.name} ${toolCalls[0].function.arguments}`;
  return `${role}: ${typeof content === "string" ? content : JSON.stringify(content)}`;
}
