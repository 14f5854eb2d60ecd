// An agent apart from its bus. Places in an inbox mean nothing on another bus, so an import gives them anew.
import { z } from "zod";
import { NEWEST_FORMAT } from "../../base/format.ts";
import { isAtRest, newContext, storedContextSchema } from "../context.ts";
import type { Entry } from "../entry.ts";
import { overviewOf } from "../needs.ts";
import type { Output } from "../output.ts";
import { diff } from "../patch.ts";
import { Trajectory } from "../trajectory.ts";
import { type Commit, commitSchema, type JournalEntry } from "./commit.ts";
import type { RestoredState } from "./replay.ts";

/** A snapshot without its trajectory and outputs. The context has defaults for fields that later releases add. */
export const portableSchema = commitSchema
  .omit({ v: true, entries: true, outputs: true, erase: true })
  .extend({ context: z.preprocess((given) => ({ ...newContext(), ...Object(given) }), storedContextSchema) });
export type Portable = z.infer<typeof portableSchema>;

export function toPortable(restored: RestoredState, at: string): Portable {
  const { state, context, seq, spent, lineage, fingerprints, children, seen, outbox } = restored;
  return {
    at,
    state,
    context,
    seq,
    spent,
    lineage,
    fingerprints: [...fingerprints],
    children: [...children],
    seen: seen.toArray(),
    // Its alarm is set again when it is first loaded.
    mail: outbox.mail.filter((message) => message.at === undefined),
  };
}

/** How an exported agent's numbers change on the bus that takes it. */
export interface Arrival {
  /** Of its records in the export. */
  digest: string;
  /** Added to each output's `seq`, which must go on rising where the name has had an agent before. */
  shift: number;
}

const DEFAULT_ID = /^inbox:\d+$/;
const ID_KEYS = new Set(["id", "ids", "answers", "before", "withdraws"]);
const USERS_KEYS = new Set(["content", "context", "metadata", "patch", "data"]);

/** An event with no id is named for its place in the inbox. A new event at that place would pass for its repeat. */
export const arrivedId = (id: string, { digest }: Pick<Arrival, "digest">): string =>
  DEFAULT_ID.test(id) ? `${id}:${digest.slice(0, 8)}` : id;

function withArrivedIds<Value>(value: Value, arrival: Arrival, isId = false): Value {
  if (typeof value === "string") return (isId ? arrivedId(value, arrival) : value) as Value;
  if (Array.isArray(value)) return value.map((item) => withArrivedIds(item, arrival, isId)) as Value;
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).map(([key, field]) => [
    key,
    USERS_KEYS.has(key) ? field : withArrivedIds(field, arrival, ID_KEYS.has(key)),
  ]);
  return Object.fromEntries(fields);
}

export function arrivedOutput(exported: Output, arrival: Arrival): Output {
  const output = { ...withArrivedIds(exported, arrival), seq: exported.seq + arrival.shift };
  return output.type === "rewind" ? { ...output, from: output.from + arrival.shift } : output;
}

interface Placement extends Arrival {
  cursor: number;
  /** The new `seq` of each unread message, by its old one. */
  places: ReadonlyMap<number, number>;
}

/** The one entry that makes an imported agent exist. */
export function arrivedSnapshot(
  agent: Portable,
  entries: readonly Entry[],
  placement: Placement,
): JournalEntry {
  const { digest, shift, cursor, places } = placement;
  const context = {
    ...withArrivedIds(agent.context, placement),
    imported: digest,
    // It is handed over, and has not crashed.
    closing: !isAtRest(agent.state, agent.context),
    alarm: null,
    relayed: 0,
    ahead: agent.context.ahead.flatMap((cancel) => {
      const place = places.get(Number(cancel.id));
      return place === undefined ? [] : { ...cancel, id: String(place) };
    }),
  };
  const trajectory = new Trajectory();
  for (const entry of entries) trajectory.add(withArrivedIds(entry, placement));
  const data: Omit<Commit, "context"> & { context: object } = {
    ...agent,
    v: NEWEST_FORMAT,
    context: diff(newContext(), context),
    entries: [...trajectory.entries],
    outputs: [],
    seq: agent.seq + shift,
    seen: agent.seen?.map(([id, settledAt]) => [arrivedId(id, placement), settledAt && settledAt + shift, 0]),
  };
  const overview = overviewOf({ state: agent.state, context, trajectory }, false);
  return { cursor, resting: false, snapshot: true, listed: context.created, overview, data };
}

const reservationSchema = z.object({ importing: z.string(), seq: z.int() });

/** Holds a name for an import. It is no commit, so a worker leaves the agent's events unread, unless one deletes it. */
export function reservation(
  { digest, cursor, seq }: { digest: string; cursor: number; seq: number },
  children: Portable["children"],
): JournalEntry {
  const data = { v: NEWEST_FORMAT, importing: digest, seq, children };
  return { cursor, resting: false, snapshot: true, listed: false, data };
}

export const reservationIn = ([first]: readonly JournalEntry[]):
  | z.infer<typeof reservationSchema>
  | undefined => reservationSchema.safeParse(first?.data).data;
