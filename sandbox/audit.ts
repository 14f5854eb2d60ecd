import { open } from "node:fs/promises";
import { z } from "zod";
import { isDiskFull } from "./disk/space.ts";

const FORMAT = 1;

const recordSchema = z.looseObject({
  v: z.literal(FORMAT),
  at: z.iso.datetime(),
  action: z.string(),
  callId: z.string().optional(),
});
/**
 * One line of an audit log. Its other fields depend on `action`: a tool's name before a call runs, `exit` with a
 * command's exit code, `end` when a call ends, `network` with a host and port, `login_control` when a person takes
 * over the browser, or `lost` with the number of records that a full disk has cost.
 */
export type AuditRecord = z.infer<typeof recordSchema>;

export interface Action {
  action: string;
  [detail: string]: unknown;
}

export const lineOf = (action: Action): Buffer =>
  Buffer.from(`${JSON.stringify({ v: FORMAT, at: new Date().toISOString(), ...action })}\n`);

/** What a log keeps in memory while its disk is full. Records past that are only counted. */
const BACKLOG_BYTES = 2 ** 20;

interface Backlog {
  lines: Buffer;
  lost: number;
  /** The last write that has been asked for. */
  turn: Promise<unknown>;
}

/** The logs that are being written or wait for room, by their files. */
const backlogs = new Map<string, Backlog>();

const unwritten = ({ lines, lost }: Backlog): Buffer =>
  lost > 0 ? Buffer.concat([lines, lineOf({ action: "lost", records: lost })]) : lines;

/**
 * On a full disk the line is written with the next one that finds room, since the agent must be able to clean up.
 * It rejects if the log's folder is gone, so that a late record cannot bring back an agent that was deleted.
 */
export function appendLine(file: string, line: Buffer): Promise<void> {
  const backlog = backlogs.get(file) ?? { lines: Buffer.alloc(0), lost: 0, turn: Promise.resolve() };
  const written = backlog.turn.then(async () => {
    if (await appendWhole(file, Buffer.concat([unwritten(backlog), line])))
      Object.assign(backlog, { lines: Buffer.alloc(0), lost: 0 });
    else if (backlog.lines.length > BACKLOG_BYTES) backlog.lost++;
    else backlog.lines = Buffer.concat([backlog.lines, line]);
  });
  const turn: Promise<unknown> = written
    .catch(() => {})
    .then(() => backlog.turn === turn && backlog.lines.length === 0 && backlogs.delete(file));
  backlogs.set(file, Object.assign(backlog, { turn }));
  return written;
}

/** Resolves with false if the disk is full. It leaves no part of a line, which would damage the log. */
async function appendWhole(file: string, data: Buffer): Promise<boolean> {
  try {
    const handle = await open(file, "a", 0o600);
    try {
      const { bytesWritten } = await handle.write(data);
      if (bytesWritten < data.length) await handle.truncate((await handle.stat()).size - bytesWritten);
      return bytesWritten === data.length;
    } finally {
      await handle.close();
    }
  } catch (error) {
    if (isDiskFull(error)) return false;
    throw error;
  }
}

/** Call it before a log is removed. */
export async function forgetLog(file: string): Promise<void> {
  await backlogs.get(file)?.turn;
  backlogs.delete(file);
}

/** The records of a log, oldest first, with those that wait for room. One that does not exist has none. */
export async function* readRecords(file: string): AsyncGenerator<AuditRecord> {
  yield* readWritten(file);
  const backlog = backlogs.get(file);
  const lines = backlog ? unwritten(backlog).toString().split("\n").slice(0, -1) : [];
  yield* lines.map((line) => parse(line, `A record for ${file}`));
}

async function* readWritten(file: string): AsyncGenerator<AuditRecord> {
  const handle = await open(file).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOENT") throw error;
  });
  if (!handle) return;
  try {
    let number = 0;
    for await (const line of handle.readLines()) {
      number++;
      yield parse(line, `Line ${number} of ${file}`);
    }
  } finally {
    await handle.close();
  }
}

function parse(line: string, place: string): AuditRecord {
  try {
    return recordSchema.parse(JSON.parse(line));
  } catch (cause) {
    throw new Error(`${place} is damaged, or a later release wrote it. This one reads format ${FORMAT}.`, {
      cause,
    });
  }
}
