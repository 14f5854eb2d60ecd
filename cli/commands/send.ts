import { randomUUID } from "node:crypto";
import type { Envelope } from "../../actors/client/envelope.ts";
import { messageOf } from "../../base/error.ts";
import { parseJson } from "../../base/json.ts";
import { explain } from "../../base/validation.ts";
import { envelopeSchema } from "../../bus/envelope.ts";
import type { Strategy } from "../../machines/event.ts";
import type { Outcome } from "../../machines/output.ts";
import { type Target, withAnyAgent } from "../connect.ts";
import { CommandError, EXIT, type ExitCode } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import { pipedText } from "../prompt.ts";
import { type Printer, warn } from "../view/printer.ts";

interface EventOptions extends Target {
  words: string[];
  envelope?: boolean;
  strategy?: Strategy;
  id?: string;
  waitMs?: number;
  replaces?: string;
}

interface SendOptions extends EventOptions {
  wait?: boolean;
  /** In seconds. */
  timeout?: number;
}

type Event = Envelope & { id: string };

export async function send(options: SendOptions, printer: Printer): Promise<ExitCode> {
  const event = toEvent(await textIn(options.words), options);
  const { id } = event;
  if (!options.wait) {
    await withAnyAgent(options, (agent) => agent.send(event));
    printer.print({ id }, { text: id });
    return EXIT.ok;
  }
  const { status, text } = await withAnyAgent(options, (agent) => ask(agent, event, options.timeout));
  const answered = status === "answered";
  printer.print({ id, status, text }, answered ? { text } : undefined);
  if (!answered && !printer.json) warn(`The event settled as ${status}. ${text}`.trim());
  return answered ? EXIT.ok : EXIT.unanswered;
}

export async function interrupt(options: EventOptions, printer: Printer): Promise<ExitCode> {
  // A halt must not wait for a script's stdin, or swallow it.
  const event = toEvent(options.envelope ? await textIn(options.words) : options.words.join(" "), options);
  const { id } = await withAnyAgent(options, (agent) => agent.interrupt(event));
  printer.print({ id }, { text: id });
  return EXIT.ok;
}

async function ask(agent: CommandHandle, event: Event, seconds: number | undefined): Promise<Outcome> {
  const signal = seconds === undefined ? undefined : AbortSignal.timeout(Math.ceil(seconds * 1000));
  try {
    return await agent.ask(event, { signal });
  } catch (error) {
    if (!signal?.aborted) throw error;
    const remedy = `To go on waiting, send it again with --id ${event.id}`;
    throw new CommandError("timeout", `No outcome within ${seconds} s. The agent was not halted. ${remedy}`);
  }
}

async function textIn(words: string[]): Promise<string> {
  if (words.length > 0) return words.join(" ");
  if (process.stdin.isTTY) throw new CommandError("usage", "Give the text as arguments, or pipe it in.");
  return pipedText();
}

function toEvent(text: string, options: EventOptions): Event {
  const given = options.envelope ? readEnvelope(text) : { content: text };
  const { id = given.id ?? randomUUID(), strategy = given.strategy } = options;
  const { waitMs = given.waitMs, replaces = given.replaces } = options;
  return { ...given, id, strategy, waitMs, replaces };
}

/** The schema puts each key in its usual letter case, so that a flag can override it. */
function readEnvelope(text: string): Envelope {
  let json: unknown;
  try {
    json = parseJson(text);
  } catch (error) {
    throw new CommandError("invalid_event", `The envelope is not JSON: ${messageOf(error)}`);
  }
  const { data, error } = envelopeSchema.safeParse(json);
  if (error) throw new CommandError("invalid_event", `Bad envelope. ${explain(error)}`);
  return data as Envelope;
}
