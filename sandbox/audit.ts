import { appendFile, open } from "node:fs/promises";
import { z } from "zod";

const FORMAT = 1;

const recordSchema = z.looseObject({
  v: z.literal(FORMAT),
  at: z.iso.datetime(),
  action: z.string(),
  callId: z.string().optional(),
});
/** One line of an audit log. Its other fields depend on `action`. */
export type AuditRecord = z.infer<typeof recordSchema>;

export interface Action {
  action: string;
  [detail: string]: unknown;
}

export const appendRecord = (file: string, action: Action): Promise<void> =>
  appendFile(file, `${JSON.stringify({ v: FORMAT, at: new Date().toISOString(), ...action })}\n`, {
    mode: 0o600,
  });

/** The records of a log, oldest first. One that does not exist has none. */
export async function* readRecords(file: string): AsyncGenerator<AuditRecord> {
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
