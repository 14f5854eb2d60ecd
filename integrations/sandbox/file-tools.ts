import { posix } from "node:path";
import { z } from "zod";
import type { Tool } from "../../actors/index.ts";
import { isImage, mediaTypeOf } from "../../base/attachment.ts";
import { decodeText, imageIn, whyNotText } from "../../base/file-content.ts";
import { labelsIn, unmask } from "../../base/masking/unmask.ts";
import { startOf } from "../../base/text.ts";
import { applyEdit } from "../../sandbox/edit.ts";
import { readFile, streamFile, writeFile } from "../../sandbox/files.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { SandboxLimits } from "./options.ts";
import { path } from "./path-input.ts";
import type { DefineSandboxTool } from "./sandbox-tool.ts";
import { withoutSecrets } from "./without-secrets.ts";

const wholeText = z.string().refine((each) => each.isWellFormed(), "it holds half of a surrogate pair");

export function fileTools(define: DefineSandboxTool, limits: SandboxLimits): Tool[] {
  const { shownChars, transferBytes: maxBytes } = limits;

  const read = define({
    name: "read_file",
    description: "Read a text file in your workspace, or look at a PNG, JPEG, GIF or WebP image.",
    input: z.object({ path, offset: z.int().min(0).default(0).describe("The characters to skip.") }),
    readOnly: true,
    async run({ path, offset }, { sandbox, signal, show }) {
      if (!isImage({ mediaType: mediaTypeOf(path) }))
        return readText(sandbox, { path, signal, offset, chars: shownChars });
      const data = await readFile(sandbox, { path, signal, maxBytes });
      const image = imageIn(data);
      if ("problem" in image) throw new Error(`${path} ${image.problem} Look at it with run_shell.`);
      return show(`The image ${path} follows.`, [{ ...image, data }]);
    },
  });

  const write = define({
    name: "write_file",
    description: "Make or replace a text file in your workspace. To change a part of one, use edit_file.",
    input: z.object({ path, content: z.string() }),
    idempotent: true,
    logged: ({ path, content }) => ({ path, bytes: Buffer.byteLength(content) }),
    async run({ path, content }, { sandbox, signal }) {
      const { mask } = sandbox;
      const hasLabels = labelsIn(content, mask).length > 0;
      const old = hasLabels ? await readFile(sandbox, { path, signal, maxBytes, optional: true }) : "";
      const { otherwise, warning } = strayLabels();
      const data = Buffer.from(unmask(content, { original: `${old}`, mask, otherwise }));
      return `Wrote ${await writeFile(sandbox, { path, signal, data })}${warning()}`;
    },
  });

  const edit = define({
    name: "edit_file",
    description: "Replace an exact piece of text in a file. The rest of the file stays as it is.",
    input: z.object({
      path,
      oldText: wholeText.min(1).describe("As read_file shows it. It must match just once."),
      newText: wholeText,
      replaceAll: z.boolean().nullish().describe("Replace every match."),
    }),
    logged: ({ path, newText }) => ({ path, bytes: Buffer.byteLength(newText) }),
    async run({ path, oldText, newText, replaceAll }, { sandbox, signal }) {
      const old = await readFile(sandbox, { path, signal, maxBytes });
      const problem = whyNotText(old);
      if (problem) throw notText(path, problem);
      const { otherwise, warning } = strayLabels();
      const change = { oldText, newText, replaceAll: replaceAll ?? false };
      const { text, count } = applyEdit(`${old}`, {
        ...change,
        mask: sandbox.mask,
        maxChars: maxBytes,
        otherwise,
      });
      const written = await writeFile(sandbox, { path, signal, data: Buffer.from(text) });
      return `Replaced ${count} ${count === 1 ? "match" : "matches"} in ${written}${warning()}`;
    },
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

  return [read, write, edit, save, send];
}

const notText = (path: string, problem: string): Error =>
  new Error(`${path} ${problem} Use a program on it with run_shell, such as iconv for another encoding.`);

/** A label for a secret that the file did not hold is written as it is, and the model must know that. */
function strayLabels(): { otherwise(label: string): string; warning(): string } {
  const labels = new Set<string>();
  return {
    otherwise(label) {
      labels.add(label);
      return label;
    },
    warning: () =>
      labels.size === 0
        ? ""
        : `\nIt has ${[...labels].join(" and ")} as plain text, and not the secret, since the file did not hold that before.`,
  };
}

/** It is masked from its start, so that no offset can cut a credential in two. A page ends on no half of a label. */
async function readText(
  sandbox: Sandbox,
  { offset, chars, ...file }: { path: string; signal: AbortSignal; offset: number; chars: number },
): Promise<string> {
  const decoded = decodeText(streamFile(sandbox, file), (problem) => notText(file.path, problem));
  let seen = 0;
  let text = "";
  for await (const piece of sandbox.mask.stream(decoded)) {
    text += piece.slice(Math.max(offset - seen, 0));
    seen += piece.length;
    if (text.length <= chars) continue;
    const cutLabel = labelsIn(text, sandbox.mask).find(({ start, end }) => start < chars && chars < end);
    const end = cutLabel?.start || startOf(text, chars).length;
    return `${text.slice(0, end)}\n… (The file goes on. Read more from offset ${offset + end}.)`;
  }
  return text || (seen === 0 ? "(The file is empty.)" : `(The file has only ${seen} characters.)`);
}
