import { z } from "zod";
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
    safely(
      () => this.#logger.error({ err }, message),
      () => print(err, message),
    );
  };

  readonly inform = (message: string): void => safely(() => this.#logger.info?.({}, message));

  /** `build` is not called for a level that is off. */
  write(level: "warn" | "debug", build: () => Parameters<Line>): void {
    safely(() =>
      this.#logger.isLevelEnabled?.(level) === false ? undefined : this.#logger[level]?.(...build()),
    );
  }
}

function safely(write: () => unknown, instead = (): void => {}): void {
  try {
    const written = write();
    if (written instanceof Promise) written.catch(instead);
  } catch {
    instead();
  }
}

export const loggerSchema = z.object({
  error: functionSchema,
  warn: functionSchema.optional(),
  info: functionSchema.optional(),
  debug: functionSchema.optional(),
});
