import { randomUUID } from "node:crypto";
import { type AgentKey, isWildcard, wildcardError } from "../../base/address.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import { textIn } from "../../base/text.ts";
import type { TraceHeaders } from "../../base/trace.ts";
import { readRequest } from "../../base/validation.ts";
import type { Verb } from "../../bus/bus.ts";
import { decodeBody } from "../../bus/envelope.ts";
import type { Client } from "./client.ts";
import { deleteAgent, partialSchema, resetAgent, resumeAgent, sendPartial } from "./commands.ts";
import { withIdHeader } from "./envelope.ts";
import { historyOptionsSchema, readHistory } from "./history.ts";
import { answer, answerSchema, approvalSchema, approve, inboxOf, markMessage, markSchema } from "./person.ts";

type Handler = (client: Client, agent: AgentKey, body: Uint8Array, trace?: TraceHeaders) => Promise<unknown>;

const done = (): object => ({ ok: true });

const HANDLERS: Record<Verb, Handler> = {
  async ask(client, agent, body, trace) {
    const fallback = randomUUID();
    // A bad body is stored like any other, so that it settles as rejected for every listener.
    const { id } = decodeBody(body, { lane: "input", id: fallback });
    const post = (): Promise<void> =>
      client.post(agent, () => withIdHeader({ lane: "input", body, trace }, id));
    return client.ask(agent, { id, mayRepeat: id !== fallback, post });
  },
  partial: (client, agent, body) =>
    sendPartial(client, agent, readRequest(partialSchema, textOf(body))).then(done),
  delete: (client, agent) => deleteAgent(client, agent).then(done),
  resume: (client, agent) => resumeAgent(client, agent).then(done),
  reset: (client, agent) => resetAgent(client, agent).then(done),
  approve: (client, agent, body) =>
    approve(client, agent, readRequest(approvalSchema, optionsIn(body))).then(done),
  inbox: inboxOf,
  mark: (client, agent, body) =>
    markMessage(client, agent, readRequest(markSchema, optionsIn(body))).then(done),
  answer: (client, agent, body) =>
    answer(client, agent, readRequest(answerSchema, optionsIn(body))).then(done),
  status: async (client, agent) => (await client.inspectWhole(agent)).status,
  history: async (client, agent, body) =>
    readHistory(client.bus, agent, readRequest(historyOptionsSchema, optionsIn(body))),
};

/** Answers a plain client as the handle's method of the same name would. A failure is `{ error }`. */
export async function answerRequest(
  client: Client,
  {
    verb,
    agent,
    body,
    trace,
  }: { verb: Verb; agent: AgentKey; body: Uint8Array; trace?: TraceHeaders | undefined },
): Promise<unknown> {
  try {
    if (isWildcard(agent)) throw wildcardError(agent);
    return await HANDLERS[verb](client, agent, body, trace);
  } catch (error) {
    const { code, message } = asSafepointError(error, "bus_failed");
    return { error: { code, message } };
  }
}

function textOf(body: Uint8Array): string {
  const text = textIn(body);
  if (text === undefined) throw new SafepointError("invalid_request", "The body is not UTF-8 text.");
  return text;
}

/** As in an envelope, `null` is the same as leaving a key out. */
function optionsIn(body: Uint8Array): unknown {
  const text = textOf(body).trim() || "{}";
  try {
    return JSON.parse(text, (_, value) => value ?? undefined);
  } catch {
    // The parser's message would quote the body, which may hold a secret.
    throw new SafepointError("invalid_request", "The body must be empty, or JSON.");
  }
}
