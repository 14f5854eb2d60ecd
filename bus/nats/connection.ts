import { setTimeout as sleep } from "node:timers/promises";
import { Events, type Msg, type Subscription } from "nats";
import { type AgentKey, kindOf } from "../../base/address.ts";
import { systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import { type BusConnection, GAP, type Host, type Listener, type Worker } from "../bus.ts";
import { deliverAlarms, scheduleMessage } from "./alarms.ts";
import { getBlob, listBlobs, listMarked, putBlob } from "./blobs.ts";
import { natsCatalog } from "./catalog.ts";
import { Checkup } from "./checkup.ts";
import { natsClaims } from "./claims.ts";
import { apiPrefixOf } from "./client-options.ts";
import { briefly, checkConnection, checkServer, dial } from "./dial.ts";
import { Dispatcher } from "./dispatcher.ts";
import { encodeJson } from "./encoding.ts";
import { explainFailure } from "./errors.ts";
import { FullStore } from "./full-store.ts";
import { natsGroups } from "./groups.ts";
import { traceIn } from "./headers.ts";
import { InboxReader } from "./inbox-reader.ts";
import { Journal } from "./journal.ts";
import { Layout, type Store } from "./layout.ts";
import { Link, watch } from "./link.ts";
import { type Liveness, startLiveness } from "./liveness.ts";
import { makeRoom } from "./make-room.ts";
import type { NatsBusOptions } from "./nats-bus.ts";
import { journalAfter, listKinds, Observers, readDelta, wholeOutput } from "./observe.ts";
import { lastOutput, readOutputs } from "./outputs.ts";
import { callOwner, notify, subscribe } from "./owner-line.ts";
import { Post } from "./post.ts";
import { Provisioner } from "./provision.ts";
import { checkReach } from "./reach.ts";
import { sharedValues } from "./shared.ts";
import { Streams } from "./streams.ts";
import { startTrimmer } from "./trimmer.ts";

const FLUSH_TIMEOUT_MS = 2000;
/** The nodes of a cluster tell each other what an account uses every 1.5 s. */
const USAGE_SHARED_MS = 2000;
const DENIALS_EVERY_MS = 10_000;
/** A worker whose user may not subscribe to these goes without them, and says nothing. */
const OPTIONAL_VERBS = new Set(["heard", "rewind", "fork", "seed"]);

export async function connectBus(options: NatsBusOptions, host: Host): Promise<BusConnection> {
  const { report } = host;
  const { connection, namespace, replicas, retainOutputs, blockedMs, ...more } = options;
  const { maxBytes, storage, domain, apiPrefix, ...clientOptions } = more;
  const nats = connection ? checkConnection(connection) : await dial(clientOptions);
  try {
    checkServer(nats);
  } catch (error) {
    if (!connection) await nats.close();
    throw error;
  }
  const layout = new Layout(namespace);
  const [link, fullStore] = [new Link(nats, host), new FullStore(host)];
  // A caller's requests fail once NATS is known to be down. An agent's reads wait as they do for an election.
  const steady = await Streams.open(nats, layout, {
    fullStore,
    apiPrefix: apiPrefixOf({ domain, apiPrefix }),
  });
  const streams = steady.failingWith(link);
  const provisioner = new Provisioner(steady, { replicas, retainOutputs, maxBytes, storage }, host);
  const checkup = new Checkup(streams, { link, fullStore });
  // An agent's writes are retried until they are stored or the connection closes. A client's writes fail at once on a
  // full store.
  const patient = streams.while(() => true);
  const [post, agentsPost] = [new Post(streams), new Post(patient)];
  let liveness: Promise<Liveness> | undefined;
  const dispatchers: Dispatcher[] = [];
  const stops: (() => void)[] = [];
  const requests: Subscription[] = [];
  const listeners = new Set<Listener>();
  const observers = new Observers(streams, report);
  const groups = natsGroups(streams, host);
  let deniedAt = 0;
  const stopWatching = watch(nats, (status) => {
    const { type, permissionContext: denied } = status;
    link.note(status);
    if (denied?.operation === "publish") streams.requester.deny(denied.subject);
    // A worker's fetches, acknowledgements and deltas expect no reply, so this status is the only sign that they were
    // refused.
    // It goes without the account's limits if it may not read them.
    if (
      denied?.operation === "publish" &&
      dispatchers.length > 0 &&
      denied.subject !== `${streams.apiPrefix}.INFO`
    ) {
      const error = explainFailure(`publish to ${denied.subject}`, new Error("Permissions violation"));
      checkup.denied(error);
      if (Date.now() - deniedAt > DENIALS_EVERY_MS) {
        deniedAt = Date.now();
        report(error);
      }
    }
    if (type === Events.Disconnect) observers.link(false);
    if (type !== Events.Reconnect) return;
    try {
      // The nodes of a cluster may differ.
      checkServer(nats);
    } catch (error) {
      report(error);
    }
    observers.link(true);
    groups.callOwn();
    for (const listener of listeners) listener(GAP);
    for (const dispatcher of dispatchers) dispatcher.lookAtInboxes();
  });

  async function close(): Promise<void> {
    stopWatching();
    link.close();
    for (const dispatcher of dispatchers) dispatcher.close();
    await Promise.all([briefly(nats.flush(), FLUSH_TIMEOUT_MS), (await liveness)?.stop()]);
    streams.requester.close();
    if (!connection) await nats.close();
  }

  await checkReach(streams, { domain }).catch(async (error: unknown) => {
    await close();
    throw error;
  });

  function listen(agent: AgentKey, listener: Listener): () => void {
    const hear = (topic: "output" | "delta", read: typeof readDelta): Subscription => {
      const onMessage = ({ data }: Msg): void => {
        const update = read(data);
        if (update) listener(update);
      };
      return subscribe(streams, layout.wire(topic, agent), { onMessage, report });
    };
    const subscriptions = [hear("output", wholeOutput), hear("delta", readDelta)];
    listeners.add(listener);
    return () => {
      listeners.delete(listener);
      for (const subscription of subscriptions) subscription.unsubscribe();
    };
  }

  function answerRequests(kind: string, worker: Worker): void {
    for (const verb of worker.verbs) {
      const answer = async (message: Msg): Promise<void> => {
        const { subject, data, reply } = message;
        const { agent } = layout.parse(subject);
        const body = encodeJson(await worker.request(verb, agent, data, traceIn(message)));
        const error = {
          code: "invalid_request",
          message:
            "The answer does not fit in one NATS message. Read an outcome from the agent's outputs, or ask for less with limit.",
        };
        if (reply) notify(streams, reply, body.length > streams.largestBody ? encodeJson({ error }) : body);
      };
      const reportUnlessDenied = (error: unknown): void => {
        if (!OPTIONAL_VERBS.has(verb) || !/permissions.violation/i.test(messageOf(error))) report(error);
      };
      const options = { onMessage: answer, report: reportUnlessDenied, queue: "safepoint" };
      requests.push(subscribe(streams, layout.wire(verb, `${kind}.*`), options));
    }
  }

  const { update: updateShared, ...shared } = sharedValues(streams, () => provisioner.shared(streams));
  const { update: agentsUpdate, ...agentsShared } = sharedValues(steady, () => provisioner.shared(steady));
  return {
    async publish(agent, message, fromOutbox) {
      const seq = await (fromOutbox ? agentsPost : post).send(agent, message, fromOutbox?.from);
      checkup.sentTo(kindOf(agent));
      return seq;
    },
    problems: () => checkup.problems(),
    isServed: (kind) => checkup.isServed(kind),
    forAgents: {
      shared: agentsShared,
      notes: agentsShared,
      updateShared: agentsUpdate,
      outputs: (agent, range) => readOutputs(steady, agent, range),
      lastOutput: (agent, how) => lastOutput(steady, agent, how),
      putBlob: (agent, bytes, how) => putBlob(how?.waits ? patient : steady, agent, bytes),
      getBlob: (agent, name) => getBlob(steady, agent, name),
    },
    messages: (agent, after) =>
      new InboxReader(streams, agent).read(after, { withTime: host.clock === systemClock }),
    schedule: (agent, message, at) => scheduleMessage(patient, agent, { message, at }),
    list: (kind) => listMarked(streams, kind, "listed"),
    async addressed(kind) {
      const subjects = await streams.subjects(new InboxReader(streams, `${kind}.*`).place("*"));
      return subjects.map((subject) => layout.parse(subject).agent);
    },
    catalog: natsCatalog(streams),
    shared,
    updateShared,
    notes: shared,
    groups,
    kinds: () => listKinds(streams),
    observe: (observer) => observers.add(observer),
    listen,
    outputs: (agent, range) => readOutputs(streams, agent, range),
    lastOutput: (agent, how) => lastOutput(streams, agent, how),
    journal: (agent) => new Journal(streams, agent).read(),
    journalAfter: (agent, position) => journalAfter(streams, agent, position),
    askOwner: async (agent, question) =>
      link.fault ? undefined : callOwner(streams, agent, { message: { type: "question", question } }),
    putBlob: (agent, bytes, how) => putBlob(how?.waits ? patient : streams, agent, bytes),
    async makeRoom(agent, { also }) {
      const head = await new Journal(streams, agent).head();
      await makeRoom(streams, agent, { head, also });
      if (nats.info?.cluster) await sleep(USAGE_SHARED_MS);
    },
    getBlob: (agent, name) => getBlob(streams, agent, name),
    blobs: (agent) => listBlobs(streams, agent),
    claim: natsClaims(streams, {
      report,
      provision: (kind) => provisioner.kind(kind),
    }),
    async serve(kind, worker) {
      const inbox = await provisioner.kind(kind);
      liveness ??= startLiveness(streams, { blockedMs, report });
      const { worker: name } = await liveness;
      answerRequests(kind, worker);
      const windowOf = async (store: Store): Promise<number> =>
        (await streams.config(store, `${kind}.*`)).windowMs;
      const dispatcher = await Dispatcher.start(streams, {
        kind,
        worker,
        name,
        inbox,
        report,
        windowMs: await windowOf("journal"),
        usesSystemClock: host.clock === systemClock,
      });
      dispatchers.push(dispatcher);
      const alarms = await deliverAlarms(streams, { ...host, kind, post: agentsPost });
      stops.push(alarms.stop);
      checkup.serves(kind, [dispatcher, alarms]);
      stops.push(startTrimmer(streams, { kind, report, windowMs: await windowOf("inbox") }));
    },
    async drain() {
      groups.leave();
      checkup.drain();
      for (const dispatcher of dispatchers) dispatcher.drain();
      for (const stop of stops) stop();
      for (const subscription of requests) subscription.unsubscribe();
    },
    close,
  };
}
