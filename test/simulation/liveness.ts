// Once the faults stop, and the model, the tools and the person all answer, everything must come to its end.
import { ROOTS } from "./agents.ts";

/** Longer than a provider's longest backoff, and shorter than any limit that would end stuck work by itself. */
const PATIENCE_MS = 45_000;
const DAY = 86_400_000;

export async function checkLiveness(world, moves) {
  const { host, callers, settings, time } = world;
  moves.mend();
  host.process.writesLeft = undefined;
  await host.boot();
  host.retire(1);
  const rest = (when) => comeToRest(world, moves, when);
  await rest("after the faults");

  if (settings.plugins) await checkTimers(world, rest);

  for (const name of ROOTS.filter((each) => callers.calls.some(({ to }) => to === each))) {
    callers.call(name, "resume");
    const asked = callers.post(name, { strategy: "queue" }, { method: "ask" });
    await rest(`after asking ${name}`);
    if (asked.value?.status !== "answered") world.fault(`${name} gave ${JSON.stringify(asked.value)}`);
    if (settings.endsDeleted) callers.forget(name, "delete");
  }
  if (settings.endsDeleted) await rest("after the last delete");

  // The alarm of a reading that has joined an earlier turn still rings.
  await time.awake.advance(100);
  await rest("after the last wait");
  // Each grace period ends. An agent with no alarm of its own leaves memory, and nothing of it stays on the clock.
  await time.awake.advance(10_000);
  await rest("after a pause");
  const hasAlarms = settings.plugins || settings.subagents;
  if (!hasAlarms && host.process.timers.size > 0) world.fault("an idle agent has left a timer");
}

async function comeToRest(world, moves, when) {
  const { time, provider, callers } = world;
  let waits;
  let rounds = 0;
  async function answerAll() {
    while (provider.open().length + world.openRuns().length + callers.prompts.length > 0) {
      if (++rounds > 200) throw new Error(`${when}, the agents never run out of work`);
      while (provider.open("router").length > 0) moves.judge({ pick: 0, verdict: "queue" });
      for (const request of provider.open()) provider.reply(request, "so be it");
      while (world.openRuns().length > 0) moves.finish({ pick: 0, how: "resolve" });
      for (const prompt of callers.prompts.splice(0)) callers.respond(prompt, true);
      await time.quiet();
    }
    waits = [...(await busyAgents(world)), ...unfinished(world)];
    return waits.length === 0;
  }
  const isAtRest = async () => (await answerAll()) || (callers.prompts.length > 0 && answerAll());
  if (!(await time.runUntil(isAtRest, PATIENCE_MS))) throw new Error(`${when}: ${waits.join("; ")}`);
}

function unfinished({ callers, ledger }) {
  const isLost = ({ to, id, stored }) => stored && !ledger.of(to).settled.has(id);
  return [
    ...callers.calls.filter(callers.isPending).map(({ to, method }) => `${method}() of ${to} hangs`),
    ...callers.sent.filter(isLost).map(({ to, id }) => `${to} had a receipt for ${id}, which never settles`),
    ...ledger.names().flatMap((name) => [...ledger.of(name).open].map((id) => `${name} never settles ${id}`)),
  ];
}

async function busyAgents({ callers, ledger, time }) {
  const changed = ledger.names().filter((name) => ledger.of(name).idleAt !== ledger.of(name).outputs.length);
  const lengths = changed.map((name) => ledger.of(name).outputs.length);
  const asked = changed.map((name) => callers.call(name, "status"));
  await time.quiet();
  return asked.flatMap(({ to, value, error }, index) => {
    if (!value) return `status() of ${to} ${error ? `fails: ${error.message}` : "hangs"}`;
    const { state, waiting, calls, tasks } = value;
    const running = tasks.filter((task) => task.state === "running");
    for (const { id, approval } of calls) if (approval) callers.remind({ to, callId: id });
    for (const { id, name } of running)
      if (name === "ask_user") callers.remind({ to, item: { id, question: {} } });
    const isIdle = state === "idle" && waiting.length + calls.length + running.length === 0;
    if (isIdle) ledger.of(to).idleAt = lengths[index];
    return isIdle ? [] : `${to} stays busy: ${JSON.stringify(value)}`;
  });
}

/** After a sleep, each timer has fired once, and so has the schedule of the version that runs, and no other. */
async function checkTimers(world, rest) {
  const { ledger, host, time, fault, count } = world;
  const inputs = (outputs) =>
    outputs.filter(({ type }) => type === "input").map(({ event }) => event.content);
  const timersOf = ({ life }) =>
    life
      .filter(({ name, status }) => name === "set_timer" && status === "ok")
      .filter(({ copied }) => !copied)
      .map(({ callId }) => life.find((each) => each.callId === callId && each.status === "started"))
      .map(({ text }) => JSON.parse(text).note);
  const roots = ROOTS.filter((name) => ledger.names().includes(name));
  const hasTimers = roots.some((name) => timersOf(ledger.of(name)).length > 0);
  if (!hasTimers && !host.hadSchedules) return;

  // A parked agent's timers wait for it.
  for (const name of roots)
    if (ledger.of(name).life.some(({ code }) => code === "parked")) world.callers.call(name, "resume");
  await rest("after a resume");

  const sleep = async (ms) => {
    time.skew += ms;
    await time.runUntil(() => false, 11_000);
    await rest("after a sleep");
  };
  // A rollback takes ten seconds, and an agent that an old worker had looks for a new one within the hour.
  if (host.hadSchedules) for (const ms of [0, DAY / 4]) await sleep(ms);
  const before = roots.map((name) => ledger.of(name).outputs.length);
  await sleep(2 * DAY);
  for (const [index, name] of roots.entries()) {
    const agent = ledger.of(name);
    for (const note of timersOf(agent)) {
      const times = inputs(agent.life).filter((content) => content === note).length;
      if (times !== 1) fault(`${note} of ${name} fired ${times} times`);
      count("timers fired");
    }
    const exists = inputs(agent.life).some((content) => content !== undefined);
    const fired = inputs(agent.outputs.slice(before[index])).filter((content) => /^<schedule/.test(content));
    const due = exists && host.version > 0 ? [`<schedule ${host.version}>`] : [];
    if (fired.length > 0) count("schedules fired");
    if (`${fired}` !== `${due}` && (exists || host.version === 0))
      fault(`${name} got the schedules [${fired}], and not [${due}]`);
  }
}
