// A streaming Chat Completions server that costs as little as it can. Each conversation brings its own plan.
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { LATE_RESULT, now, TOOL, WORDS } from "./workload.ts";

interface Message {
  role: string;
  content?: string | { text?: string }[] | null;
  tool_calls?: { id: string }[];
  tool_call_id?: string;
}

interface Body {
  messages: Message[];
  tools?: unknown[];
  stream_options?: { include_usage?: boolean };
}

/** A request that follows an interruption. `GET /next/<id>` waits for one, and `GET /seen/<id>` takes them all. */
export interface Sighting {
  at: number;
  legal: boolean;
  hasTask: boolean;
  hasCall: boolean;
  hasResult: boolean;
}

const sightings = new Map<string, Sighting[]>();
const waiting = new Map<string, ServerResponse>();
let replies = 0;

const textOf = ({ content }: Message): string =>
  Array.isArray(content) ? content.map(({ text }) => text).join("") : (content ?? "");

/** As OpenAI has it: each call is answered once, before any other message. */
function isLegal(messages: Message[]): boolean {
  const open = new Set<string | undefined>();
  for (const { role, tool_calls = [], tool_call_id } of messages) {
    if (role === "tool" ? !open.delete(tool_call_id) : open.size > 0) return false;
    for (const { id } of tool_calls) open.add(id);
  }
  return open.size === 0;
}

function record(id: string, sighting: Sighting): void {
  sightings.set(id, [...(sightings.get(id) ?? []), sighting]);
  waiting.get(id)?.end(JSON.stringify([sighting]));
  waiting.delete(id);
}

async function complete({ messages, tools, stream_options }: Body, response: ServerResponse): Promise<void> {
  const at = now();
  const said = messages.flatMap((message) => (message.role === "user" ? textOf(message) : [])).join("\n");
  const [, planId, steps = 1, delayMs = 0, gapMs = 0] =
    /PLAN id=([\w-]+) steps=(\d+) delay=(\d+) gap=(\d+)/.exec(said) ?? [];
  const [, interruptedId] = /INSTEAD id=([\w-]+)/.exec(said) ?? [];
  const legal = isLegal(messages);
  if (interruptedId) {
    const hasCall = messages.some(({ tool_calls }) => tool_calls?.length);
    const hasResult = messages.some((message) => textOf(message).includes(LATE_RESULT));
    record(interruptedId, { at, legal, hasTask: planId !== undefined, hasCall, hasResult });
  }
  if (!legal) {
    const error = {
      type: "invalid_request_error",
      message: "Each tool call must be followed by its result.",
    };
    response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error }));
    return;
  }
  if (Number(delayMs)) await sleep(Number(delayMs));

  const id = `reply-${++replies}`;
  const head = { id, object: "chat.completion.chunk", created: 1, model: "mock" };
  const send = (fields: object) => response.write(`data: ${JSON.stringify({ ...head, ...fields })}\n\n`);
  const say = (delta: object, finish: string | null = null) =>
    send({ choices: [{ index: 0, delta, finish_reason: finish }] });
  const step = messages.filter(({ role }) => role === "tool").length + 1;
  const calls = tools !== undefined && !interruptedId && step < Number(steps);

  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const [index, content] of WORDS.entries()) {
    say(index ? { content } : { role: "assistant", content });
    if (Number(gapMs)) await sleep(Number(gapMs));
  }
  if (calls) {
    say({ tool_calls: [{ index: 0, id, type: "function", function: { name: TOOL.name, arguments: "" } }] });
    for (const part of ['{"id":', `"${planId}"}`])
      say({ tool_calls: [{ index: 0, function: { arguments: part } }] });
  }
  say({}, calls ? "tool_calls" : "stop");
  if (stream_options?.include_usage)
    send({ choices: [], usage: { prompt_tokens: 10, completion_tokens: 20, total_tokens: 30 } });
  response.end("data: [DONE]\n\n");
}

const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
  const [, route, id = ""] = request.url?.split("/") ?? [];
  if (route === "v1") {
    // A subject may abort a request before it has sent the whole.
    const body = await json(request).catch(() => undefined);
    if (body) await complete(body as Body, response);
  } else if (route === "next" && !sightings.has(id)) {
    waiting.set(id, response);
  } else {
    response.end(JSON.stringify(sightings.get(id) ?? []));
    if (route === "seen") sightings.delete(id);
  }
});

server.listen({ port: 0, host: "127.0.0.1", backlog: 8192 }, () =>
  process.send?.((server.address() as AddressInfo).port),
);
process.on("disconnect", () => process.exit());
