import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import type { JSONRPCMessage } from "@modelcontextprotocol/client";
import { within } from "../../base/clock.ts";
import { quoteLongIntegers } from "../../base/json.ts";
import type { Mask } from "../../base/masking/mask.ts";
import { markBigInts, unmarkJson } from "../../base/schema/bigint-json.ts";
import { type Link, MESSAGE_BYTES, Undelivered } from "./link.ts";
import type { Program } from "./options.ts";
import { deserializeMessage, serializeMessage } from "./sdk.ts";
import { startServer, stopServer } from "./server-process.ts";

const KEPT_CHARS = 20_000;
const QUOTED_CHARS = 2000;
const LAST_WORDS_MS = 100;

/** Stdio. The SDK's transport ends only the process that it started, and misses its death while a child holds the pipes. */
export class StdioLink implements Link {
  /**
   * The protocol suggests `server/discover` first. But some legacy servers exit on it, and others stay silent, which
   * looks like a slow start. A modern one refuses `initialize` at once, and one of both eras loses nothing over stdio.
   */
  readonly eras = ["legacy", "modern"] as const;
  onmessage?: Link["onmessage"];
  onclose?: () => void;
  closeReason?: string;
  readonly #program: Program;
  readonly #mask: Mask;
  #running: { child: ChildProcessWithoutNullStreams; exited: Promise<void> } | undefined;
  #closing: Promise<void> | undefined;
  #line = { pieces: [] as string[], length: 0 };
  #stderr = "";

  constructor(program: Program, mask: Mask) {
    this.#program = program;
    this.#mask = mask;
  }

  async start(): Promise<void> {
    const child = startServer(this.#program);
    const exited = new Promise<void>((resolve) =>
      child.on("exit", () => resolve()).on("error", () => resolve()),
    );
    const drained = new Promise((resolve) => child.on("close", resolve));
    this.#running = { child, exited };
    const ended = async (): Promise<void> => {
      await within(LAST_WORDS_MS, drained);
      const { exitCode, signalCode } = child;
      if (signalCode) this.#die(`It was ended by ${signalCode}.`);
      else this.#die(exitCode === null ? "It closed its stdio." : `It exited with code ${exitCode}.`);
    };
    child.on("error", ({ message }) =>
      this.#die(`It could not be started (${message}). Check command and cwd.`),
    );
    child.on("exit", ended);
    child.stdin.on("error", ended);
    child.stdout.on("error", ended).on("end", ended);
    child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
    child.stderr.on("error", () => {});
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_CHARS);
    });
    await once(child, "spawn");
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const stdin = this.#running?.child.stdin;
    if (!stdin?.writable) throw new Undelivered("It is down. Try later.");
    stdin.write(unmarkJson(serializeMessage(markBigInts(message))));
  }

  close(): Promise<void> {
    // A microtask later, since `onclose` calls this again.
    this.#closing ??= Promise.resolve().then(async () => {
      this.onclose?.();
      if (!this.#running) return;
      const { child, exited } = this.#running;
      await stopServer(child, exited);
      // A process that could not be started may have no pipes.
      for (const pipe of child.stdio ?? []) pipe?.destroy();
    });
    return this.#closing;
  }

  #read(text: string): void {
    if (this.#closing) return;
    for (const [index, piece] of text.split("\n").entries()) {
      if (index > 0) this.#endLine();
      this.#line.pieces.push(piece);
      this.#line.length += piece.length;
    }
    if (this.#line.length > MESSAGE_BYTES) this.#die(`It sent a message of over ${MESSAGE_BYTES} bytes.`);
  }

  #endLine(): void {
    const line = this.#line.pieces.join("");
    this.#line = { pieces: [], length: 0 };
    try {
      const message = deserializeMessage(line);
      // Only in a tool's result: in a schema, a bound must stay a number.
      const quoted = "result" in message && message.result.structuredContent ? quoteLongIntegers(line) : line;
      this.onmessage?.(quoted === line ? message : deserializeMessage(quoted));
    } catch {
      // Servers print banners and logs here, although the protocol forbids it.
    }
  }

  #die(cause: string): void {
    if (this.#closing) return;
    // Masked before it is cut, or half of a secret would get through.
    const said = this.#mask.text(this.#stderr).slice(-QUOTED_CHARS).trim();
    this.closeReason = said ? `${cause} Its stderr ends with ${JSON.stringify(said)}.` : cause;
    void this.close();
  }
}
