import { Console } from "node:console";
import { Writable } from "node:stream";
import { EXIT, type ExitCode } from "../failure.ts";
import type { CommandHandle } from "../local/protocol.ts";
import { stopOnSignal } from "../signals.ts";
import type { Printer } from "../view/printer.ts";
import { chatLive } from "./live.ts";
import { chatPiped } from "./piped.ts";
import { Screen } from "./screen.ts";

/** Chats on this process's own streams, in the way that suits them. */
export async function converse(agent: CommandHandle, printer: Printer): Promise<ExitCode> {
  const { stdin: input, stdout: output } = process;
  const stop = stopOnSignal();
  const { signal } = stop;
  const hasScreen = input.isTTY && output.isTTY && process.env.TERM !== "dumb" && !printer.json;
  if (!hasScreen) return chatPiped(agent, { input, printer, signal }).finally(() => stop.abort());

  const screen = new Screen({ input, output });
  const ownConsole = console;
  // What a tool in this process logs would otherwise land in the middle of the line being typed.
  globalThis.console = new Console(
    new Writable({
      write(chunk: Buffer, _, done) {
        screen.print({ label: "log", text: chunk.toString().trimEnd(), color: "dim" });
        done();
      },
    }),
  );
  try {
    await chatLive(agent, { screen, signal });
    return EXIT.ok;
  } finally {
    globalThis.console = ownConsole;
    stop.abort();
  }
}
