import { deferred } from "../support/deferred.ts";
import { inputFor, ROOTS } from "./agents.ts";

const [FIRST] = ROOTS;
const among = (list, pick) => list[pick % list.length];

/** What each move does. Any move may come at any time, and one that finds nothing to act on does nothing. */
export function movesIn(world) {
  const { time, host, provider, callers, ledger, count } = world;

  function target({ to = FIRST, child }) {
    const children = ledger.names().filter((name) => name.startsWith(`${to}/`));
    return child === undefined ? to : (among(children, child) ?? to);
  }
  const post = ({ to = FIRST, file, ask }, envelope, routed) =>
    callers.post(to, envelope, { file, routed, method: ask ? "ask" : "send" });
  const halt = (move) => callers.post(target(move), { content: undefined }, { method: "interrupt" });

  function reply(request, { pick = 0, calls }) {
    if (!request) return;
    const made = calls.map((name, place) => ({ name, input: inputFor(name, request, { pick, place }) }));
    provider.reply(request, { text: "so be it", calls: request.purpose === "summary" ? [] : made });
  }

  return {
    say: (move) => post(move, {}, true),
    send: (move) =>
      post(move, {
        strategy: move.strategy,
        expiresAt: move.expires ? new Date(time.now() + 40) : undefined,
      }),
    reading: ({ strategy, waitMs, replaces }) =>
      post({}, { source: { type: "sensor" }, strategy, waitMs, replaces }),
    alert: (move) =>
      post(move, { source: { type: "pager" }, context: { priority: move.urgent ? "urgent" : "low" } }),
    repeat({ pick }) {
      const message = among(
        callers.sent.filter(({ to }) => ROOTS.includes(to)),
        pick,
      );
      if (message) callers.repeat(message);
    },
    halt,
    /** From its end until the next event, nothing may run in the agent or below it. */
    async haltAndWait() {
      host.unstall();
      halt({});
      await time.quiet();
      if (provider.open().length > 0) world.fault("a model call outlived a halt");
      world.halted = true;
    },
    delete: (move) => callers.forget(target(move), "delete"),
    reset: (move) => callers.forget(target(move), "reset"),
    rewind({ pick }) {
      const message = among(
        callers.sent.filter(({ to }) => ROOTS.includes(to)),
        pick,
      );
      if (message) callers.forget(message.to, "rewind", { before: message.id });
    },
    resume: (move) => callers.call(target(move), "resume"),
    partial({ to = FIRST }) {
      world.halted = false;
      callers.call(to, "partial", "<unfinished");
    },
    read: (move) =>
      move.method === "outputs" ? callers.follow(target(move)) : callers.call(target(move), move.method),
    respond({ pick, yes }) {
      const [prompt] = callers.prompts.splice(-1 - (pick % callers.prompts.length), 1);
      if (prompt) callers.respond(prompt, yes || pick % 2 === 0);
    },

    think: (move) => reply(among(provider.open("turn", "side", "summary"), move.pick), move),
    foresee: (move) => reply(provider.open("ahead")[0], move),
    judge({ pick, verdict }) {
      const request = among(provider.open("router"), pick);
      if (!request) return;
      const message = callers.sent.findLast(({ text }) => request.messages[0].text.endsWith(`"${text}"`));
      if (message) message.cleared ||= verdict === "queue" || verdict === "parallel";
      provider.reply(request, verdict);
    },
    finish({ pick, how }) {
      const run = among(world.openRuns(), pick);
      if (how === "notify") run?.context.notify("news");
      else if (run) Object.assign(run, { over: true })[how]("result");
    },

    breakModel({ pick, fault }) {
      const request = among(provider.open("turn", "side", "summary"), pick);
      if (request) provider.fail(request, fault);
    },
    outage({ fault }) {
      provider.outage = fault;
      for (const request of provider.open()) provider.fail(request, fault);
    },
    failWrite: ({ skip, fault }) => host.writeFaults.push(...Array(skip), fault),
    slowWrites: () => (host.stall ? host.unstall() : void (host.stall = deferred())),
    fillDisk: () => void (host.disk.full = true),
    mend() {
      host.mend();
      provider.outage = undefined;
    },
    wait: ({ ms }) => time.awake.advance(ms),
    jump({ ms }) {
      count(ms > 0 ? "jumps forward" : "jumps back");
      time.skew += ms;
    },
    async replaceWorker() {
      await host.closeWorkers();
      await host.addWorker();
    },
    async restart({ version = 0 }) {
      count("restarts");
      await host.shutDown();
      host.version = version;
    },
    crash: (move) => host.crash(move),
    /** With `overlap` the old workers stay, until a later deploy or the end. */
    async deploy({ version, overlap }) {
      if (version !== host.version) count("deploys");
      host.version = version;
      await host.addWorker();
      if (!overlap) host.retire(1);
    },
  };
}
