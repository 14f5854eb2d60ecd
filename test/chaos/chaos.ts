import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "nats";
import { areDrained, buildLibrary, readLog, startWorker } from "../cluster/workers.ts";
import { startNodes } from "../support/nats-server.ts";
import { collector } from "./checker.ts";
import { startProxy } from "./proxy.ts";

export const FAULTS = ["kill", "freeze", "node", "cut", "partition"];

const KINDS = {
  boss: { subagents: ["helper"] },
  helper: { subagents: ["helper"], limits: { idleMs: 100 } },
};

/** Longer than it takes the other workers to claim a silent one's agents. */
const ROUND_MS = 5500;

/** A publisher waits while its agent has yet to read the event of twice this many before. */
const AHEAD = 25;

const FOLLOW_MS = 30_000;

/** Numbers in [0, 1), by Mulberry32. */
function seeded(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** Each agent's events. Only a halt ends a child that lingers, so the agents that have those get one last. */
function planEvents(random, { events, agents }) {
  return Array.from({ length: agents }, (_, index) => {
    const count = Math.ceil(events / agents);
    const lingers = index % 2 === 0;
    return Array.from({ length: count }, (_, turn) => {
      const [id, dice, ms] = [`e${index}-${turn}`, random(), Math.floor(random() ** 4 * 500)];
      const event = { agent: `boss.a${index}`, id, share: (turn + random()) / count };
      if (dice < 0.02 || (lingers && turn === count - 1)) return { ...event, halt: true };
      if (dice < 0.03 && lingers) return { ...event, content: "do spawn helper spawn helper linger 3600000" };
      if (dice < 0.05) return { ...event, content: `do spawn helper work ${ms} ${id}` };
      return { ...event, content: dice < 0.25 ? `do work ${ms} ${id}` : "Hello." };
    });
  });
}

/**
 * Publishes events through a series of faults, and returns what the checker needs. The seed fixes the
 * events and the faults, though not how they interleave. However it ends, it stops all that it started.
 */
export async function runChaos(options) {
  const {
    seed,
    nodes,
    rounds,
    fencing = true,
    settleMs = 120_000 + options.events / 2,
    say = () => {},
  } = options;
  const limit = AbortSignal.timeout(2 * rounds * ROUND_MS + settleMs + 10 * options.events + 60_000);
  const ended = new AbortController();
  for (const each of [limit, options.signal]) each?.addEventListener("abort", () => ended.abort(each.reason));
  const sleep = async (ms) => {
    await delay(Math.max(ms, 0), undefined, { ref: false });
    ended.signal.throwIfAborted();
  };
  const random = seeded(seed);
  const plans = planEvents(random, options);
  const undo = [];
  try {
    const dir = mkdtempSync(join(tmpdir(), "safepoint-chaos-"));
    undo.push(() => rmSync(dir, { recursive: true, force: true }));
    const workerLog = join(dir, "workers.log");
    const { library, remove } = await buildLibrary();
    undo.push(remove);
    const lines = [];
    const cluster = await startNodes(nodes, {
      current: true,
      async via({ from, to, port }) {
        const proxy = await startProxy(port);
        lines.push({ ends: [from, to], ...proxy });
        undo.push(proxy.close);
        return proxy.url;
      },
    });
    undo.push(cluster.stop);

    const seats = [];
    const deaths = [];
    for (let index = 0; index < 3; index++) {
      const proxies = await Promise.all(cluster.nodes.map(({ port }) => startProxy(port)));
      const bus = { servers: proxies.map(({ url }) => url), ignoreClusterUpdates: true };
      // A small window and a short queue keep the cost of a turn flat, however long the run.
      const limits = { recoveries: 1000, contextTokens: 8000, queueSize: 100 };
      const hire = () => {
        const worker = startWorker({ library, log: workerLog, kinds: KINDS, limits, bus, fencing });
        void worker.exited.then(([code, signal]) => {
          if (worker.wasEnded()) return;
          deaths.push(signal ?? code);
          say(`worker ${worker.pid} has ended by itself: ${signal ?? code}`);
        });
        return worker;
      };
      const seat = { proxies, hire, worker: hire() };
      seats.push(seat);
      undo.push(...proxies.map(({ close }) => close), () => seat.worker.kill());
    }
    await Promise.all(seats.map(({ worker }) => worker.ready));
    const nats = await connect({
      servers: cluster.urls,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 250,
      noAsyncTraces: true,
    });
    undo.push(() => nats.close());
    const [client, manager] = [nats.jetstream({ timeout: 2000 }), await nats.jetstreamManager()];
    const { faults = FAULTS.filter((fault) => nodes > 1 || fault !== "partition") } = options;
    const start = Date.now();

    const tell = (news) => say(`${((Date.now() - start) / 1000).toFixed(1)} s: ${news}`);
    const acknowledged = [];
    const total = plans.flat().length;
    const evidence = collector(nats, Object.keys(KINDS));

    /** Without it a backlog would grow, and the workers would read most of it after the last fault. */
    async function untilRead(agent, seq) {
      const head = () =>
        manager.streams.getMessage("SAFEPOINT_JOURNAL_boss", { last_by_subj: `safepoint.journal.${agent}` });
      for (const deadline = Date.now() + 300_000; Date.now() < deadline; await sleep(4000)) {
        if ((await head().catch(() => {}))?.json().cursor >= seq) return;
      }
      throw new Error(`${agent} has not read its event ${seq} for five minutes.`);
    }

    async function publish(plan, index) {
      const stored = [];
      for (const { agent, id, share, content, halt } of plan) {
        if (stored.length > AHEAD && stored.length % AHEAD === 0) await untilRead(agent, stored.at(-AHEAD));
        await sleep(start + share * rounds * ROUND_MS - Date.now());
        const subject = `agent.${halt ? "interrupt" : "input"}.${agent}`;
        const send = (options) =>
          client.publish(subject, JSON.stringify({ id, content }), options).catch(() => {});
        // Some publishers set a message id, and some leave their repeats to the agent.
        for (let options = index % 3 ? {} : { msgID: id }; ; await sleep(250)) {
          const receipt = await send(options);
          if (receipt?.seq) {
            stored.push(receipt.seq);
            break;
          }
          // A 2.10 cluster gives the sequence 0 for an id that it knows and has not stored.
          if (receipt) options = {};
        }
        acknowledged.push({ agent, id, halt });
      }
    }

    /** One of the workers that have been busy lately. */
    function victim(dice) {
      const lately = readLog(workerLog, { lastBytes: 100_000 })
        .filter(({ agent }) => agent?.startsWith("boss."))
        .slice(-50);
      const pid = lately[Math.floor(dice * lately.length)]?.pid;
      return seats.find(({ worker }) => worker.pid === pid) ?? seats[0];
    }

    const strikes = {
      async kill(dice) {
        const seat = victim(dice);
        await seat.worker.kill();
        await sleep(ROUND_MS / 2);
        seat.worker = seat.hire();
        // A worker that cannot reach NATS when it starts gives up, so the next fault waits for it.
        await seat.worker.ready;
      },
      async freeze(dice) {
        const { worker } = victim(dice);
        worker.signal("SIGSTOP");
        await sleep(ROUND_MS - 500);
        worker.signal("SIGCONT");
      },
      async node(dice) {
        const node = cluster.nodes[Math.floor(dice * nodes)];
        await node.kill();
        await sleep(ROUND_MS / 2);
        await node.start();
      },
      async cut(dice) {
        const { proxies } = victim(dice);
        for (const proxy of proxies) proxy.cut();
        await sleep(ROUND_MS - 500);
        for (const proxy of proxies) proxy.mend();
      },
      /** The node keeps its clients, and for a while believes that it leads, as the other two elect anew. */
      async partition(dice) {
        const { cluster: raft } = await manager.streams
          .info(`SAFEPOINT_${dice < 0.5 ? "JOURNAL" : "INBOX"}_boss`)
          .catch(() => ({}));
        const leader = Number(raft?.leader?.slice(1) ?? 0);
        const severed = lines.filter(({ ends }) => ends.includes(leader));
        for (const line of severed) line.cut();
        await sleep(2 * ROUND_MS);
        for (const line of severed) line.mend();
      },
    };

    async function strike() {
      const deck = [];
      for (let round = 0; round < rounds; round++) {
        if (deck.length === 0) deck.push(...faults);
        const [fault] = deck.splice(Math.floor(random() * deck.length), 1);
        await sleep(Math.max(start + round * ROUND_MS - Date.now(), 0) + 500 + random() * 300);
        // If the workers cannot keep up, the faults are spread over the events all the same.
        while (acknowledged.length < (total * (round - 1)) / (rounds - 1)) await sleep(100);
        tell(`${fault} (${round + 1} of ${rounds})`);
        await strikes[fault](random());
      }
    }

    async function follow() {
      for (let at = Date.now(); acknowledged.length < total; await sleep(100)) {
        if (Date.now() - at < FOLLOW_MS) continue;
        at = Date.now();
        tell(`${acknowledged.length} of ${total} events are stored`);
        // What a fault keeps from it now, it reads next time.
        await evidence.follow().catch(() => {});
      }
    }

    // All must have ended before anything is undone, or a strike could start a process afterwards.
    await Promise.all(
      [strike(), follow(), ...plans.map(publish)].map((task) => task.catch((error) => ended.abort(error))),
    );
    ended.signal.throwIfAborted();
    tell("all events are stored");

    // Twice in a row, since a message may pass from one kind to the other between two looks.
    const inboxes = Object.keys(KINDS).map((kind) => `SAFEPOINT_INBOX_${kind}`);
    let calm = 0;
    for (const deadline = Date.now() + settleMs; calm < 2 && Date.now() < deadline; await sleep(250)) {
      calm = (await areDrained(manager, inboxes)) ? calm + 1 : 0;
    }
    const seconds = Math.round((Date.now() - start) / 1000);
    const crashed = [...deaths];
    await Promise.all(seats.map(({ worker }) => worker.kill()));
    tell("reading the streams");
    const log = readLog(workerLog);
    const errors = log.filter(({ what }) => what === "error");
    const runs = log.filter(({ what, tool }) => what === "start" && tool === "work");
    const streams = await evidence.gather();
    tell("the streams are read");
    return { evidence: { ...streams, acknowledged, runs }, errors, seconds, crashed, drained: calm === 2 };
  } finally {
    for (const step of undo.reverse()) await step();
  }
}
