import { describe, expect, test, vi } from "vitest";
import { Slots } from "../../sandbox/shell/slots.ts";
import { until } from "../support/harness.ts";
import { needs, withSandbox } from "../support/sandbox.ts";

/** A command's name starts with its agent's letter. */
function slotsOf(size) {
  const slots = new Slots(size);
  const running = new Map();
  const ask = (name, { signal = new AbortController().signal, waitMs = 60_000 } = {}) =>
    slots.run({ agent: name[0], signal, waitMs }, () => new Promise((end) => running.set(name, end)));
  const end = (name) => {
    running.get(name)();
    running.delete(name);
  };
  return { ask, end, runs: (...names) => expect.poll(() => [...running.keys()]).toEqual(names) };
}

describe("slots", () => {
  test("give one agent half, and go to the waiting agents in turn", async () => {
    const { ask, end, runs } = slotsOf(4);
    for (const name of ["a1", "a2", "a3", "b1", "b2", "c1", "c2", "d1"]) void ask(name);
    await runs("a1", "a2", "b1", "b2");
    for (const name of ["b1", "b2"]) end(name);
    await runs("a1", "a2", "c1", "d1");
    for (const name of ["a1", "d1"]) end(name);
    await runs("a2", "c1", "c2", "a3");
  });

  test("are not lost to a wait that is cancelled or runs out", async () => {
    const { ask, end, runs } = slotsOf(1);
    const cancel = new AbortController();
    void ask("a1");
    const cancelled = [ask("a2", cancel), ask("b1", cancel)];
    cancel.abort();
    await Promise.all(
      cancelled.map((each) => expect(each).rejects.toThrow("did not run, because it was cancelled")),
    );
    await expect(ask("b2", { waitMs: 1 })).rejects.toThrow("This machine runs 1 at once");
    void ask("b3");
    end("a1");
    await runs("b3");
  });
});

const { there, title } = needs("a busy worker", "bwrap");

describe.skipIf(!there)(title, () => {
  test("starts a command's time when the command starts, and deletes an agent that waits", async () => {
    const { runtime, use, shell, agent, workspace } = await withSandbox({ limits: { commands: 1 } });
    const [bob, carol] = ["bob", "carol"].map((name) => runtime.agent("assistant", name));
    await shell("true", carol);
    await agent.send(`Call run_shell ${JSON.stringify({ command: "touch ~/busy; sleep 100" })}`);
    await until(() => workspace.read("/workspace/busy").catch(() => {}));

    const waiting = async (who) => {
      for await (const { text } of who.outputs()) if (text?.includes("too many commands")) break;
    };
    const both = Promise.all([bob, carol].map(waiting));
    const ended = vi.fn();
    const late = use("run_shell", { command: "sleep 100", timeoutSeconds: 0.001 }, bob).finally(ended);
    await carol.send(`Call run_shell ${JSON.stringify({ command: "true" })}`);
    await both;
    await carol.delete();
    expect(ended).not.toHaveBeenCalled();
    await agent.interrupt();
    expect(await late).toContain("it ran for 0.001 s");
  });

  test("runs commands while monitors wait, and starts a monitor when another ends", async () => {
    const { use, shell, news } = await withSandbox({ limits: { commands: 1, monitors: 1 } });
    await use("monitor_shell", { command: "until [ -e go ]; do sleep 0.01; done" });
    await use("monitor_shell", { command: "touch second" });
    expect((await news.next("tool", { status: "notice" })).text).toContain("too many monitors");
    expect(
      await shell("[ -e second ] || echo waits; touch go; until [ -e second ]; do sleep 0.01; done"),
    ).toBe("Exit code 0.\nwaits\n");
  });

  test("keeps a command at a low priority, and first in line for the OOM killer", async () => {
    const { shell } = await withSandbox();
    expect(await shell("nice; cat /proc/self/oom_score_adj")).toMatch(/^Exit code 0.\n1\d\n1000\n$/);
    expect(await shell("renice -n 0 $$ || chrt -f 1 true")).toMatch(/^Exit code 1.*denied.*not permitted/s);
    const restored = "until grep -q 1000 /proc/$$/oom_score_adj && ! grep -s 'nice 0' /proc/$$/autogroup";
    const script = `echo 500 >/proc/$$/oom_score_adj; ${restored}; do sleep 0.05; done >/dev/null`;
    expect(await shell(`setsid -w bash -c "${script.replaceAll("$", "\\$")}"`)).toBe("Exit code 0.");
  });
});
