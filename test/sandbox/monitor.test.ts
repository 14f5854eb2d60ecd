import { describe, expect, onTestFinished, test, vi } from "vitest";
import { compilePattern, Monitor } from "../../sandbox/shell/monitor.ts";
import { last } from "../support/family.ts";
import { call, until } from "../support/harness.ts";
import { needs, processesWith, uniqueSeconds, withSandbox } from "../support/sandbox.ts";

const { there, title } = needs("monitor_shell", "bwrap");
const limits = { burstMs: 10 };

describe.skipIf(!there)(title, () => {
  test("wakes the agent when a build prints an error, and the agent cancels it, leaving no process", async () => {
    const seconds = uniqueSeconds();
    const command = `sleep ${seconds} & echo compiling; until [ -e go ]; do sleep 0.01; done; echo 'main.c:3: ERROR: no'; wait`;
    const script = [
      call("monitor_shell", { command, match: "error" }),
      "The build runs.",
      (request) => call("cancel_task", { task: /your call (\w+)/.exec(last(request))[1] }),
      "It failed, so I stopped it.",
    ];
    const { agent, news, workspace, transcript, model } = await withSandbox({
      limits,
      definition: { script },
    });
    expect(await agent.ask("Build it.")).toMatchObject({ text: "The build runs." });
    await workspace.write("go", "");
    await news.next("reply", { text: "It failed, so I stopped it." });
    expect(transcript(2).at(-1).text).toMatch(/A notice from .*"main.c:3: ERROR: no"$/s);
    expect((await news.next("stopped")).confirmed).toHaveLength(1);
    expect(processesWith(seconds)).toEqual([]);
    model.assertDone();
  });

  test("reports each of 50 commands that exit once, and never again", async () => {
    const calls = Array.from({ length: 50 }, (_, n) => ({
      name: "monitor_shell",
      input: { command: `exit ${n}` },
    }));
    const script = ({ messages }) => (messages.length === 1 ? { calls } : "Ok.");
    const { agent, news, transcript } = await withSandbox({ limits, definition: { script } });
    await agent.send("Go.");
    await until(() => news.of("tool").filter(({ status }) => status === "ok").length === 50);
    await agent.ask("Anything else?");
    const codes = transcript()
      .map(({ text }) => text)
      .join()
      .match(/(?<=Exit code )\d+/g);
    expect(codes.map(Number).sort((a, b) => a - b)).toEqual(calls.map((_, n) => n));
  });

  test("reports a silence, with a path at which the output can be read meanwhile", async () => {
    const { use, news } = await withSandbox({ limits: { silenceMs: 50 } });
    await use("monitor_shell", { command: "echo working; sleep 100", match: "never" });
    const [path] = /\/workspace\S+$/.exec((await news.next("tool", { status: "notice" })).text);
    await expect.poll(() => use("read_file", { path })).toBe("working\n");
  });

  test("puts lines that match just before the exit into the result, masked", async () => {
    const { use, news } = await withSandbox({ credentials: { KEY: "abcdef" }, limits: { burstMs: 100_000 } });
    await use("monitor_shell", { command: "seq 9000; echo warning $KEY; seq 9000", match: "^warn" });
    expect((await news.next("tool", { status: "ok" })).text).toMatch(
      /^Exit code 0.\nNew matching lines:\nwarning \[credential KEY\]\nOutput:\n1\n/,
    );
  });

  test.each([
    ["(", "missing closing"],
    ["(?<=a)b(?!c)", "Invalid arguments"],
    ["a{1000}b{1000}", "repeats too much"],
  ])("does not start with the pattern %s", async (match, reason) => {
    const { use, news } = await withSandbox();
    await use("monitor_shell", { command: "true", match });
    expect((await news.next("tool", { status: "error" })).text).toContain(reason);
  });
});

describe("a monitor", () => {
  function watch(match) {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => vi.useRealTimers());
    const reports = [];
    const monitor = new Monitor({
      pattern: match && compilePattern(match),
      burstMs: 1000,
      silenceMs: 60_000,
      onLines: (lines) => reports.push(lines),
      onSilence: () => reports.push("silence"),
    });
    return { monitor, reports };
  }

  test("merges a burst into one report of its ends", async () => {
    const { monitor, reports } = watch();
    for (let n = 1; n <= 1000; n++) await monitor.add(`line ${n}\n`);
    vi.advanceTimersByTime(1000);
    expect(reports).toEqual([
      expect.stringMatching(/^line 1\n.*line 20\n… \(960 lines left out\) …\nline 981\n.*1000$/s),
    ]);
    expect(monitor.close()).toBe("");
  });

  test("finds lines across pieces, line ends and colours", async () => {
    const { monitor } = watch("^error: \\w+$");
    for (const piece of ["ok\r\nErr", "or: one\r", "\n5%\r\x1b[31merror\x1b[0m: two\n", "error: last"])
      await monitor.add(piece);
    expect(monitor.close()).toBe("Error: one\nerror: two\nerror: last");
  });

  test("reports each silence once, and then a prompt that has no line end", async () => {
    const { monitor, reports } = watch("password");
    await monitor.add("Password: ");
    vi.advanceTimersByTime(600_000);
    expect(reports).toEqual(["silence", "Password: "]);
    await monitor.add("thanks\n");
    vi.advanceTimersByTime(600_000);
    expect(reports).toEqual(["silence", "Password: ", "silence"]);
  });

  test("shows the part of a long line that matched", async () => {
    const { monitor } = watch("error");
    await monitor.add(`${"a".repeat(900)} ERROR ${"b".repeat(900)}\n`);
    expect(monitor.close()).toMatch(/^…a+ ERROR b+…$/);
  });

  test("is not hung by a pattern that would backtrack for ever", async () => {
    const { monitor } = watch("^(a+)+$");
    await monitor.add(`${"a".repeat(1500)}!\naaa\n`);
    expect(monitor.close()).toBe("aaa");
  });
});
