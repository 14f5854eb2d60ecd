import { z } from "zod";
import type { OutputBody } from "../machines/output.ts";
import { messageOf } from "./error.ts";
import { functionSchema } from "./validation.ts";

type Line = (fields: Record<string, unknown>, message: string) => void;

/** A pino logger fits. Only `error` is required, and one that throws or rejects harms nothing. */
export interface Logger {
  /** Errors that no caller and no output would show, such as a lost connection. */
  error(fields: { err: unknown }, message: string): void;
  /** An agent's failures and rejected events, which its outputs show too. */
  warn?: Line;
  /** A lost connection is back. */
  info?: Line;
  /** Each of an agent's outputs, without its content. */
  debug?: Line;
  /** If present, no line is built for a level that is off. */
  isLevelEnabled?(level: string): boolean;
}

const print = (_: unknown, message: string): void => console.error(`safepoint: ${message}`);

/** The runtime's use of a logger. No method throws. */
export class Log {
  readonly #logger: Logger;

  /** The default has `info`, since a lost connection would otherwise seem lost for good. */
  constructor(logger: Logger = { error: print, info: print }) {
    this.#logger = logger;
  }

  get followsAgents(): boolean {
    return this.#logger.warn !== undefined || this.#logger.debug !== undefined;
  }

  readonly report = (err: unknown): void => {
    const message = messageOf(err);
    attempt(
      () => this.#logger.error({ err }, message),
      () => print(err, message),
    );
  };

  readonly inform = (message: string): void => attempt(() => this.#logger.info?.({}, message));

  output(output: OutputBody, about: () => Record<string, unknown>): void {
    const level = isTrouble(output) ? "warn" : "debug";
    attempt(() => {
      if (this.#logger.isLevelEnabled?.(level) === false) return undefined;
      return this.#logger[level]?.({ ...about(), ...factsOf(output) }, `agent ${output.type}`);
    });
  }
}

function attempt(write: () => unknown, instead = (): void => {}): void {
  try {
    const written = write();
    if (written instanceof Promise) written.catch(instead);
  } catch {
    instead();
  }
}

const isTrouble = (output: OutputBody): boolean =>
  output.type === "error" ||
  (output.type === "settled" && output.status === "rejected") ||
  (output.type === "stopped" && output.unconfirmed.length > 0);

/** Fields are named one by one, so that a new one with content in it cannot reach a log by default. */
function factsOf(output: OutputBody): Record<string, unknown> {
  switch (output.type) {
    case "input":
      return { event: output.id, type: output.event.type, strategy: output.strategy, rule: output.rule };
    case "verdict":
      return { event: output.id, verdict: output.verdict };
    case "settled":
      return { event: output.id, status: output.status };
    case "tool":
      // Until a call has started, its name is only what the model wrote.
      return {
        call: output.callId,
        status: output.status,
        tool: output.status === "started" ? output.name : undefined,
      };
    case "approval":
      return { call: output.callId, tool: output.name };
    case "usage":
      return {
        purpose: output.purpose,
        model: output.model,
        inputTokens: output.inputTokens,
        outputTokens: output.outputTokens,
      };
    case "stopped":
      return { confirmed: [...output.confirmed], unconfirmed: [...output.unconfirmed] };
    case "error":
      return { code: output.code, waiting: output.waiting };
    default:
      return {};
  }
}

export const loggerSchema = z.object({
  error: functionSchema,
  warn: functionSchema.optional(),
  info: functionSchema.optional(),
  debug: functionSchema.optional(),
});
