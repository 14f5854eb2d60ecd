import { posix } from "node:path";
import { z } from "zod";
import type { Tool } from "../../actors/index.ts";
import { isImage, mediaTypeOf } from "../../base/attachment.ts";
import { readFile, streamFile, workspacePath, writeFile } from "../../sandbox/files.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { SandboxLimits } from "./options.ts";
import type { DefineSandboxTool } from "./sandbox-tool.ts";
import { withoutSecrets } from "./without-secrets.ts";

const path = z.string().min(1).describe("Under /workspace.");

export function fileTools(define: DefineSandboxTool, limits: SandboxLimits): Tool[] {
  const { shownChars, transferBytes: maxBytes } = limits;

  const read = define({
    name: "read_file",
    description: "Read a text file in your workspace, or look at a PNG, JPEG, GIF or WebP image.",
    input: z.object({ path, offset: z.int().min(0).default(0).describe("The characters to skip.") }),
    readOnly: true,
    async run({ path, offset }, { sandbox, signal, show }) {
      const mediaType = mediaTypeOf(path);
      if (!isImage({ mediaType })) return readText(sandbox, { path, signal, offset, chars: shownChars });
      const data = await readFile(sandbox, { path, signal, maxBytes });
      return show(`The image ${workspacePath(path)} follows.`, [{ mediaType, data }]);
    },
  });

  const write = define({
    name: "write_file",
    description: "Make or replace a text file in your workspace.",
    input: z.object({ path, content: z.string() }),
    idempotent: true,
    logged: ({ path, content }) => ({ path, bytes: Buffer.byteLength(content) }),
    run: async ({ path, content }, { sandbox, signal }) =>
      `Wrote ${await writeFile(sandbox, { path, signal, data: Buffer.from(content) })}`,
  });

  const save = define({
    name: "save_attachment",
    description: "Put a file that came with a message into your workspace.",
    input: z.object({ blob: z.string().describe("As in the attachment."), path }),
    idempotent: true,
    run: async ({ blob, path }, { sandbox, signal, open }) =>
      `Saved ${await writeFile(sandbox, { path, signal, data: await open({ blob }) })}`,
  });

  const send = define({
    name: "send_file",
    description: "Send the user a file from your workspace, with a message.",
    input: z.object({ path, text: z.string().min(1) }),
    idempotent: true,
    async run({ path, text }, { sandbox, signal, attach, tell }) {
      const stored = await readFile(sandbox, { path, signal, maxBytes });
      const data = withoutSecrets(stored, sandbox.mask);
      const masked = data === stored ? "" : " It held a secret, so the user's copy has a label in its place.";
      const file = await attach({ name: posix.basename(path), mediaType: mediaTypeOf(path), data });
      return `Message ${await tell({ text, attachments: [file] })} is in the user's inbox, with the file.${masked}`;
    },
  });

  return [read, write, save, send];
}

/** It is masked from its start, so that no offset can cut a credential in two. */
async function readText(
  sandbox: Sandbox,
  { offset, chars, ...file }: { path: string; signal: AbortSignal; offset: number; chars: number },
): Promise<string> {
  async function* decoded(): AsyncGenerator<string> {
    const decoder = new TextDecoder("utf-8", { fatal: true });
    const decode = (bytes?: Buffer): string => {
      try {
        if (!bytes?.includes(0)) return decoder.decode(bytes, { stream: bytes !== undefined });
      } catch {
        // The same reason serves.
      }
      throw new Error(`${file.path} is not UTF-8 text. Use a program on it, with run_shell.`);
    };
    for await (const bytes of streamFile(sandbox, file)) yield decode(bytes);
    yield decode();
  }
  let seen = 0;
  let text = "";
  for await (const piece of sandbox.mask.stream(decoded())) {
    text += piece.slice(Math.max(offset - seen, 0));
    seen += piece.length;
    if (text.length <= chars) continue;
    const end = text.slice(0, chars).isWellFormed() ? chars : chars - 1;
    return `${text.slice(0, end)}\n… (The file goes on. Read more from offset ${offset + end}.)`;
  }
  return text || (seen === 0 ? "(The file is empty.)" : `(The file has only ${seen} characters.)`);
}
