// The agents that write the stores in test/fixtures, and that open them again.
import OpenAI from "openai7";
import { defineTool, responsesModel, timerTools } from "safepoint";
import { scriptedModel, strictServer } from "safepoint/simulator";

export const WRITTEN_AT = Date.UTC(2030, 0, 1);

/** The application's spans, under which a sub-agent was asked for, and the unread message was sent. */
export const SPANS = {
  spawn: { traceId: "a".repeat(32), spanId: "1".repeat(16), traceFlags: 1 },
  unread: { traceId: "b".repeat(32), spanId: "2".repeat(16), traceFlags: 1 },
};

/** It is not UTF-8. */
export const IMAGE = Buffer.from("89504e470d0a1a0a", "hex");

const look = defineTool({
  name: "look",
  description: "Shows the screen.",
  readOnly: true,
  run: (_, { show }) => show("The screen.", [{ mediaType: "image/png", data: IMAGE }]),
});

const dial = defineTool({
  name: "dial",
  description: "Calls.",
  background: true,
  run: (_, { defer }) => defer(),
});

/** The assistant's script answers through the Responses API, on a server that checks the reasoning sent back. */
export async function cast({ assistant, researcher, email = "ada@example.com" }) {
  const server = await strictServer({ models: { test: scriptedModel(assistant) } });
  // What is stored names the model's host, so that must not be the server's port of the day.
  const baseURL = "http://models.invalid/v1";
  const client = new OpenAI({
    baseURL,
    apiKey: server.apiKey,
    fetch: (url, init) => fetch(String(url).replace(baseURL, server.baseURL), init),
  });
  const responses = responsesModel({ client, model: "test", asyncTools: true });
  const requests = [];
  const reasoning = [];
  const model = {
    generate(request) {
      requests.push(request);
      const onReasoning = (text) => {
        request.onReasoning?.(text);
        reasoning.push(text);
      };
      return responses.generate({ ...request, onReasoning });
    },
  };
  const agents = [
    {
      name: "assistant",
      identity: { name: "Ada", email },
      model,
      router: false,
      thinking: "continuous",
      tools: [look, ...timerTools({ timezone: "Europe/Oslo" })],
      subagents: ["researcher"],
    },
    { name: "researcher", model: scriptedModel(researcher), router: false, tools: [dial] },
  ];
  return { agents, server, requests, reasoning };
}
