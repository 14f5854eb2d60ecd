import { type AgentKey, isWildcard, kindOf } from "../../base/address.ts";
import { type Catalog, type KeyRange, sortedWithin } from "../catalog.ts";
import { listMarked, markOf, setMarks } from "./blobs.ts";
import { Journal } from "./journal.ts";
import { CONSUMER, MARKED } from "./layout.ts";
import { ListedAgents } from "./listed.ts";
import type { Place, Streams } from "./streams.ts";

/** Up to so many inbox messages are read one by one. */
const FEW_MESSAGES = 500;

/** A mark is a subject among its agent's blobs. It is written before the entry that needs it, and removed after. */
export function natsCatalog(streams: Streams): Catalog {
  const listed = new ListedAgents(streams);
  const complete = new Set<string>();
  // No agent's name is spelled with `%g`.
  const completion = (kind: string): Place => markOf(streams, `${kind}.%g`, "marked");

  async function* keys(list: Parameters<Catalog["keys"]>[0], range: KeyRange): AsyncGenerator<AgentKey> {
    const kind = kindOf(range.prefix);
    // In this order, since an agent is marked as paused before its last message is acknowledged.
    const busy = list === "active" ? await busyAgents(streams, kind) : [];
    const marked =
      list === "all"
        ? await (range.after ? listed.readAgain(kind) : listed.read(kind))
        : await listMarked(streams, kind, list === "active" ? "paused" : list);
    yield* sortedWithin(busy.concat(marked), range);
  }

  return {
    keys,
    async newest(agent) {
      const head = await new Journal(streams, agent).head();
      return head.isUnreadable ? { listed: true } : head;
    },
    async isComplete(kind) {
      if (complete.has(kind)) return true;
      // The read comes first, since it tells an unknown kind from other faults.
      const isComplete =
        (await streams.last(completion(kind))) !== undefined ||
        (await streams.config("blobs", `${kind}.*`)).description === MARKED;
      if (isComplete) complete.add(kind);
      return isComplete;
    },
    mark: (agent, marks) => setMarks(streams, agent, marks),
    complete: (kind) => setMarks(streams, `${kind}.%g`, ["marked"]),
  };
}

/** An agent with work has an unacknowledged message. The inbox also holds those that are done with, for minutes. */
async function busyAgents(streams: Streams, kind: string): Promise<AgentKey[]> {
  const inbox: Place = { store: "inbox", agent: `${kind}.*`, subject: ">" };
  const stream = streams.layout.stream("inbox", inbox.agent);
  const { ack_floor, delivered, num_pending, num_ack_pending } = await streams.persist(
    `read the consumer of ${stream}`,
    () => streams.manager.consumers.info(stream, CONSUMER),
  );
  if (num_pending + num_ack_pending === 0) return [];
  const floor = ack_floor.stream_seq;
  const count = delivered.stream_seq + num_pending - floor;
  const subjects =
    count > FEW_MESSAGES
      ? await streams.subjects(inbox)
      : await Promise.all(
          Array.from(
            { length: count },
            async (_, index) => (await streams.next(inbox, floor + index))?.subject,
          ),
        );
  return subjects
    .flatMap((subject) => (subject ? streams.layout.parse(subject).agent : []))
    .filter((agent) => !isWildcard(agent));
}
