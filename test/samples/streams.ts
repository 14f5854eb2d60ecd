import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename } from "node:path";
import OpenAI from "openai";
import { parse } from "yaml";
import { systemClock } from "../../base/clock.ts";
import { openaiModel } from "../../models/openai/openai-model.ts";
import { expectations } from "./expectations.ts";

/** The HTTP body of each response in a file. */
function bodiesOf(path) {
  const text = readFileSync(path, "utf8");
  if (path.endsWith(".sse")) return [text];
  if (path.endsWith(".cassette.yaml"))
    return parse(text).interactions.map((each) => each.response.body.string);
  // A chunk to a line, with no framing. A new id starts another response.
  const bodies = [""];
  let current = "";
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const { id } = JSON.parse(line);
    if (id && current && id !== current) bodies.push("");
    current = id || current;
    bodies[bodies.length - 1] += `data: ${line}\n\n`;
  }
  return bodies.map((body) => `${body}data: [DONE]\n\n`);
}

async function play(body) {
  const server = createServer((_, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new OpenAI({
    baseURL: `http://127.0.0.1:${server.address().port}/v1`,
    apiKey: "sample-key",
  });
  const pieces = [];
  try {
    const reply = await openaiModel({ client, model: "sample", retries: 0 }).generate({
      purpose: "turn",
      instructions: "",
      messages: [{ role: "user", text: "Hi" }],
      tools: [],
      signal: new AbortController().signal,
      clock: systemClock,
      onText: (text) => pieces.push(text),
      onRetry() {},
    });
    return { reply, streamed: pieces.join("") };
  } finally {
    server.close().closeAllConnections();
  }
}

async function checkResponse(body, { error, reasoning, replayed, ...expected }) {
  if (error) return assert.rejects(play(body), error);
  const { reply, streamed } = await play(body);
  const { reasoning: thought, native, ...rest } = reply;
  assert.deepEqual(rest, { text: "", calls: [], ...expected });
  assert.equal(streamed, reply.text);
  if (reasoning instanceof RegExp) assert.match(thought, reasoning);
  else assert.equal(thought, reasoning);
  assert.deepEqual(native?.fields, replayed ? { reasoning_content: thought } : undefined);
}

/** Plays a recorded stream to openaiModel. */
export async function checkStream(path) {
  const name = basename(path);
  assert(Object.hasOwn(expectations, name), "It has no entry in test/samples/expectations.ts.");
  const bodies = bodiesOf(path);
  assert.equal(bodies.length, expectations[name].length, `It holds ${bodies.length} responses.`);
  for (const [index, body] of bodies.entries()) await checkResponse(body, expectations[name][index]);
}
