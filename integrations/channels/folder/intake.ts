import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { basename, relative, sep } from "node:path";
import PQueue from "p-queue";
import { isImage, mediaTypeOf } from "../../../base/attachment.ts";
import { imageIn, whyNotText } from "../../../base/file-content.ts";
import { textIn } from "../../../base/text.ts";
import type { ChannelEvent, ChannelLink } from "../../../plugins/channels/index.ts";
import { isPermanent, retryMs } from "../retry.ts";
import { readVersion, statFile, versionOf } from "./files.ts";

/** The content of an event from a folder. */
export interface FileContent {
  /** The path within the folder, with `/` between its parts. */
  name: string;
  change: "added" | "changed";
  size: number;
  /** When it was last written, in ISO 8601. */
  modified: string;
  /** The whole of a small text file. Any other file is the event's attachment. */
  text?: string;
  /** Says why there is neither text nor an attachment. */
  omitted?: string;
  /** Says why the file is not UTF-8 text, or not the image that its name promises. */
  problem?: string;
}

export interface Settings {
  settleMs: number;
  textBytes: number;
  maxBytes: number;
}

/** A model's server would refuse an image that is none, so such a file gets no image's type. */
function examine(path: string, data: Uint8Array): { mediaType: string; problem?: string | undefined } {
  const mediaType = mediaTypeOf(path);
  if (isImage({ mediaType })) return { mediaType: "application/octet-stream", ...imageIn(data) };
  return /^application\/(pdf|zip)$/.test(mediaType)
    ? { mediaType }
    : { mediaType, problem: whyNotText(data) };
}

/** Takes each file from the first sign of a change to a stored event. */
export function createIntake(root: string, settings: Settings, link: ChannelLink<FileContent>) {
  // One at a time, which bounds memory and keeps a file's versions in order.
  const queue = new PQueue({ concurrency: 1 });
  const timers = new Map<string, () => void>();
  let closed = false;

  const nameOf = (path: string): string => relative(root, path).replaceAll(sep, "/");
  const keyOf = (path: string): string => `file-${createHash("sha256").update(nameOf(path)).digest("hex")}`;

  function enqueue(path: string, before?: string, failures = 0): void {
    if (closed) return;
    void queue.add(() =>
      look(path, before).catch((error) => {
        link.report(error);
        after(retryMs(failures + 1), path, () => enqueue(path, before, failures + 1));
      }),
    );
  }

  function after(ms: number, path: string, action: () => void): void {
    timers.get(path)?.();
    if (closed) return;
    const cancel = link.clock.after(ms, () => {
      timers.delete(path);
      action();
    });
    timers.set(path, cancel);
  }

  /** A file has settled when two looks, `settleMs` apart, find the same version. */
  async function look(path: string, before: string | undefined): Promise<void> {
    const [stats, known] = await Promise.all([statFile(path), link.state.get(keyOf(path))]);
    if (!stats) return known === undefined ? undefined : link.state.set(keyOf(path), undefined);
    const version = versionOf(stats);
    if (version === known) return;
    const event = version === before && (await toEvent(path, stats, known ? "changed" : "added"));
    if (!event) return after(settings.settleMs, path, () => enqueue(path, version));
    await link.deliver(event).catch((error) => {
      if (!isPermanent(error)) throw error;
      link.report(error);
    });
    await link.state.set(keyOf(path), version);
  }

  async function toEvent(
    path: string,
    stats: Stats,
    change: FileContent["change"],
  ): Promise<ChannelEvent<FileContent> | undefined> {
    const { textBytes, maxBytes } = settings;
    const { size, mtime } = stats;
    const content = { name: nameOf(path), change, size, modified: mtime.toISOString() };
    const event = { id: `${content.name} ${versionOf(stats)}`, source: { type: "folder" }, content };
    const tooLarge = { ...event, content: { ...content, omitted: `The file is over ${maxBytes} bytes.` } };
    if (size > Math.max(textBytes, maxBytes)) return tooLarge;
    const data = await readVersion(path, stats);
    if (!data) return undefined;
    const text = size <= textBytes ? textIn(data) : undefined;
    const { mediaType, problem } = examine(path, data);
    const about = { ...content, ...(problem && { problem: `The file ${problem}` }) };
    if (text !== undefined) return { ...event, content: { ...about, text } };
    if (size > maxBytes) return { ...event, content: { ...about, ...tooLarge.content } };
    return { ...event, content: about, attachments: [{ name: basename(path), mediaType, data }] };
  }

  return {
    /** Says that the file may have come, changed or gone. */
    notice(path: string): void {
      // A look that is due will find this change too.
      if (!timers.has(path)) enqueue(path);
    },
    /** Records this version of the file, with no event. */
    skip: (path: string, stats: Stats): Promise<void> => link.state.set(keyOf(path), versionOf(stats)),
    /** What has not been delivered by now is found again by the next run. */
    async close(): Promise<void> {
      closed = true;
      for (const cancel of timers.values()) cancel();
      queue.clear();
      await queue.onIdle();
    },
  };
}
