import { memoryBus, timerTools } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { expect, test } from "vitest";
import { callAt } from "../../base/clock.ts";
import { IdleTimer } from "../../models/shared/idle-timer.ts";
import { describeBuses } from "../support/buses.ts";
import { bySteps } from "../support/family.ts";
import { call, manualTool, pass, start, until } from "../support/harness.ts";

const HOUR = 3_600_000;

/** As on a real machine, a sleep or a new setting moves `now()` and none of the timers. */
function jumpingClock() {
  const timers = manualClock();
  let skew = 0;
  return { ...timers, steady: false, now: () => timers.now() + skew, jump: (ms) => void (skew += ms) };
}

describeBuses("after a sleep", (makeBus) => {
  test("an overdue timer fires within seconds", async () => {
    const clock = jumpingClock();
    const set = (time) => call("set_timer", { in: time, note: time });
    const script = bySteps(set("9h"), set("1s"), "Ok.");
    const { agent, news } = await start({
      bus: makeBus(),
      clock,
      tools: timerTools(),
      script,
      router: false,
    });
    const fired = (note) => news.of("input").some(({ event }) => event.content === note);
    await agent.ask("Remind me.");
    // Once the later alarm has rung, the bus is waiting for the first.
    await until(async () => {
      await clock.advance(1000);
      return fired("1s");
    });
    await agent.ask("Still there?");
    clock.jump(10 * HOUR);
    await clock.advance(10_000);
    await until(() => fired("9h"));
  });
});

test("a tool's limit does not count a sleep", async () => {
  const [clock, tool] = [jumpingClock(), manualTool("work")];
  const { agent } = await start({ bus: memoryBus(), clock, tools: [tool], script: [call("work"), "Ok."] });
  await agent.send("Go.");
  const { signal } = await tool.started();
  clock.jump(10 * HOUR);
  await pass(clock, 20_000);
  expect(signal.aborted).toBe(false);
});

test("a wait for a time goes on when the clock is set back, with one timer, and can be cancelled", async () => {
  const [clock, rung] = [jumpingClock(), []];
  callAt(clock, clock.now() + 1000, () => rung.push("first"));
  const cancel = callAt(clock, clock.now() + 2000, () => rung.push("second"));
  clock.jump(-HOUR);
  await clock.advance(HOUR);
  cancel();
  expect([rung, clock.pending()]).toEqual([[], [1000]]);
  await clock.advance(5000);
  expect([rung, clock.pending()]).toEqual([["first"], []]);
});

test.each([HOUR, -HOUR])("a jump of %d ms is not a model's silence, and does not hide one", async (ms) => {
  const clock = jumpingClock();
  let idle = false;
  const timer = new IdleTimer(clock, () => (idle = true));
  timer.start(1000);
  await clock.advance(900);
  timer.touch();
  clock.jump(ms);
  await clock.advance(500);
  expect(idle).toBe(false);
  await clock.advance(1000);
  expect(idle).toBe(true);
});
