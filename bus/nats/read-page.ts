import type { NatsConnection } from "nats";
import type { StoredMsg } from "./encoding.ts";

/** A message that is this near the last one, and this small, is taken for the start of a dense stretch. */
const DENSE_GAP = 3;
const SMALL_BYTES = 16_384;
/** Each may turn out to take a megabyte, and the server drops a client for which 64 MB wait. */
const READ_AHEAD = 24;
/** That limit is for a whole connection, so only one of its readers reads ahead at a time. */
const readingAhead = new WeakSet<NatsConnection>();

interface Source {
  nats: NatsConnection;
  /** The first message with a sequence above `after`. */
  next(after: number): Promise<StoredMsg | undefined>;
  /** The newest sequence that is known to be stored. */
  horizon(): number;
}

/** The next messages, in order and with none left out. A request finds only one, so this asks from several places at once. */
export async function readPage({ nats, next, horizon }: Source, after: number): Promise<StoredMsg[]> {
  const first = await next(after);
  if (!first) return [];
  const isDense = first.seq - after <= DENSE_GAP && first.data.length <= SMALL_BYTES;
  const length = Math.min(READ_AHEAD, horizon() - first.seq);
  if (!isDense || length <= 0 || readingAhead.has(nats)) return [first];
  readingAhead.add(nats);
  const reads = Array.from({ length }, (_, index) => next(first.seq + index));
  const answers = await Promise.all(reads).finally(() => readingAhead.delete(nats));
  const page = [first];
  for (let message = answers[0]; message; message = answers[message.seq - first.seq]) page.push(message);
  return page;
}
