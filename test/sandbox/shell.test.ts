import { readdirSync, utimesSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { bubblewrap } from "../../sandbox/isolation/bubblewrap.ts";
import { Sandbox } from "../../sandbox/sandbox.ts";
import { runCommand } from "../../sandbox/shell/command.ts";
import { Output } from "../../sandbox/shell/output.ts";
import { tempDir, until } from "../support/harness.ts";
import { auditOf, needs, processesWith, uniqueSeconds, withSandbox } from "../support/sandbox.ts";

const { there, title } = needs("run_shell", "bwrap", "git");
const MIB = 2 ** 20;

describe.skipIf(!there)(title, () => {
  test("gives the exit code, and both streams in their order", async () => {
    const { shell } = await withSandbox();
    expect(await shell("echo one; echo two >/dev/stderr; echo 三 >/dev/stdout; exit 3")).toBe(
      "Exit code 3.\none\ntwo\n三\n",
    );
    expect(await shell("--version")).toMatch(/^Exit code 127\./);
    expect(await shell("cat; echo no input")).toBe("Exit code 0.\nno input\n");
  });

  test("keeps the workspace between commands, and nothing else", async () => {
    const { shell } = await withSandbox();
    await shell("echo kept >note; echo lost >/tmp/note; export LOST=1");
    expect(await shell('cat note; ls /tmp; echo "$LOST$PWD"')).toBe(
      "Exit code 0.\nkept\n/workspace/project\n",
    );
  });

  test("acts under the agent's own name and address", async () => {
    const { shell } = await withSandbox({
      definition: { identity: { name: "Ada", email: "ada@example.com" } },
    });
    const commit = "git init -q 2>/dev/null; git commit -q --allow-empty -m one; git log --format='%an %ce'";
    expect(await shell(`${commit}; echo $AGENT_NAME`)).toBe("Exit code 0.\nAda ada@example.com\nAda\n");
  });

  test("leaves every signal at its default", async () => {
    const { shell } = await withSandbox();
    expect(await shell("grep SigIgn /proc/self/status")).toMatch(/\t0+\n$/);
  });

  test("puts large output in a file, and gives the model its ends and the path", async () => {
    const { shell } = await withSandbox({ limits: { shownChars: 200 } });
    const result = await shell("seq 100000");
    expect(result).toMatch(/^Exit code 0.\n1\n2\n.*characters left out.*\n100000\n$/s);
    expect(result.length).toBeLessThan(400);
    const [path] = /\/workspace\/\.logs\/\w+\.log/.exec(result);
    expect(await shell(`seq 100000 | cmp - ${path} && ! touch ${path} 2>/dev/null`)).toBe("Exit code 0.");
  });

  test("is finished when the command exits, although that leaves a child in the background", async () => {
    const { shell } = await withSandbox();
    const seconds = uniqueSeconds();
    expect(await shell(`sleep ${seconds} & setsid nohup sleep ${seconds} & echo done`)).toMatch(
      /^Exit code 0. Killed .*\ndone\n$/,
    );
    expect(processesWith(seconds)).toEqual([]);
  });

  test.each([
    ["holds the output", "sleep 100 &", "`sleep 100`"],
    ["does not hold it", "nohup sleep 100 &>/dev/null &", "`sleep 100`"],
    ["has left its parent, when the command fails", "(setsid sleep 100 &>/dev/null &); false", "`sleep 100`"],
    ["is one of many", "for n in $(seq 7); do sleep 100 & done", `${"`sleep 100`, ".repeat(5)}2 more`],
    ["has a credential in its name", "exec -a $TOKEN sleep 100 &", "`[credential TOKEN] 100`"],
    ["has a long name", "sleep 100 $(printf %0200d 1) &", "`sleep 100 …`"],
  ])("names a background process that it kills, which %s", async (_, command, names) => {
    const { shell } = await withSandbox({ credentials: { TOKEN: "hunter22" } });
    expect((await shell(command)).replace(/^Exit code [01]\. /, "")).toBe(
      `Killed what it left running in the background: ${names}. To keep a program running, give it to monitor_shell, without &.`,
    );
  });

  test("on a cancel gives children a grace period, kills the one that ignores it, and returns partial output", async () => {
    const { agent, news, workspace } = await withSandbox({
      limits: { graceMs: 3000 },
      definition: { limits: { graceMs: 60_000 } },
    });
    const seconds = uniqueSeconds();
    const command = `
      echo partial
      setsid bash -c 'trap "" TERM; touch stubborn; exec sleep ${seconds}' &
      bash -c 'trap "sleep 0.1; echo tidied; exit" TERM; touch tidy; sleep ${seconds} & wait' &
      until [ -e stubborn -a -e tidy ]; do sleep 0.01; done; touch ready; wait`;
    await agent.send(`Call run_shell ${JSON.stringify({ command })}`);
    await until(() => workspace.read("ready").catch(() => {}));
    await agent.interrupt();
    expect((await news.next("stopped")).confirmed).toHaveLength(1);
    expect(processesWith(seconds)).toEqual([]);
    expect((await news.next("tool", { status: "error" })).text).toMatch(/cancelled.*\npartial\ntidied\n$/s);
  });

  test("stops a command whose time is up", async () => {
    const { use } = await withSandbox();
    const seconds = uniqueSeconds();
    const result = await use("run_shell", { command: `sleep ${seconds}`, timeoutSeconds: 0.2 });
    expect(result).toMatch(/^Error: The command was stopped, because it ran for 0.2 s/);
    expect(processesWith(seconds)).toEqual([]);
  });

  test("stops a command that writes too much", async () => {
    const { shell } = await withSandbox({ limits: { outputBytes: MIB } });
    expect(await shell("yes")).toMatch(/^Error: .* wrote over 1048576 bytes/);
    expect(Number(/\d+$/.exec((await shell("cat ~/.logs/* | wc -c")).trim()))).toBeLessThan(2 * MIB);
  });

  test("limits the memory of all its processes together, and counts what they share once", async () => {
    const { shell } = await withSandbox({ limits: { memoryBytes: 64 * MIB } });
    const hog = "dd if=/dev/zero bs=30M count=1 | sleep 100";
    expect(await shell(`for n in 1 2 3 4; do ${hog} & done; wait`)).toMatch(/^Error: .* bytes of memory/);
    const forks = "printf -v big %8000000s; for n in $(seq 20); do (sleep 0.6; true) & done; wait";
    expect(await shell(forks)).toBe("Exit code 0.");
  });

  test("lets a child that relays the output finish", async () => {
    const { shell } = await withSandbox();
    // Builtins alone: on a busy machine, starting a program could take all the time that the child is given.
    const relay = "read -r line; read -rt 0.01 <>/tmp/never; echo $line";
    expect(await shell(`mkfifo /tmp/never; exec > >(${relay}); echo last`)).toBe("Exit code 0.\nlast\n");
  });

  test("loses none of a child's output while the worker is slow to read it", async () => {
    const sandbox = new Sandbox({
      ...{ dir: tempDir(), name: "a", sharesWith: "a", mounts: [], credentials: {} },
      isolation: bubblewrap(),
      limits: { memoryBytes: 2 ** 30, processes: 64, fileBytes: MIB },
    });
    const output = new Output(sandbox, { name: "call", shownChars: 2 * MIB });
    let stall;
    await runCommand(sandbox, {
      ...{ command: `head -c ${MIB} /dev/zero &`, env: {}, output, signal: new AbortController().signal },
      ...{ timeoutMs: 60_000, graceMs: 0, outputBytes: 2 * MIB },
      onText: () => (stall ??= setTimeout(600)),
    });
    expect(output.bytes).toBe(MIB);
  });

  test("is not said to have run out of time when only a busy child has", async () => {
    const { use } = await withSandbox();
    const command = "(while :; do :; done) & echo started";
    expect(await use("run_shell", { command, timeoutSeconds: 4 })).toMatch(
      /^Exit code 0. Killed .*\nstarted\n$/,
    );
  });

  test("waits for a child that is still at work on the output", async () => {
    const { shell } = await withSandbox();
    const work = "sleep 0.5 & while kill -0 $! 2>&-; do :; done";
    expect(await shell(`exec > >(read -r line; ${work}; echo $line); echo last`)).toBe(
      "Exit code 0.\nlast\n",
    );
  });

  test("works on after a command has locked its home, and with any PATH", async () => {
    const { shell } = await withSandbox({ env: { PATH: "/opt/tool" } });
    await shell("/bin/chmod 644 ~/shared . ~");
    expect(await shell("cd ~/shared && echo $PATH")).toBe("Exit code 0.\n/opt/tool\n");
  });

  test("sees a file that the same message has just written", async () => {
    const round = (n) => [
      { name: "write_file", input: { path: `${n}`, content: "x".repeat(200_000) } },
      { name: "run_shell", input: { command: `wc -c <${n}` } },
    ];
    const script = [{ calls: [1, 2, 3, 4].flatMap(round) }, "Done."];
    const { agent, transcript } = await withSandbox({
      definition: { script, limits: { contextTokens: 1e6 } },
    });
    await agent.ask("Go.");
    expect(transcript().filter(({ text }) => text === "Exit code 0.\n200000\n")).toHaveLength(4);
  });

  test("limits processes, the size of a file, and what the folders in memory hold", async () => {
    const { shell } = await withSandbox({
      limits: { processes: 16, fileBytes: 24 * MIB, memoryBytes: 64 * MIB },
    });
    expect(await shell("sh -c 'for n in $(seq 30); do sleep 100 & done; echo all'")).toMatch(
      /Cannot fork\n$/,
    );
    expect(await shell("head -c 30M /dev/zero >big; wc -c <big")).toContain(`${24 * MIB}`);
    for (const folder of ["/tmp", "/dev/shm"])
      expect(await shell(`head -c 20M /dev/zero >${folder}/big`)).toContain("No space left");
  });

  test("refuses a command that Linux could not take, and says why", async () => {
    const { shell } = await withSandbox();
    expect(await shell(`echo ${"é".repeat(60_000)}`)).toContain("a command may have 100000 bytes");
    expect(await shell("echo \0")).toContain("A NUL character");
  });

  test("keeps the newest hundred output files, and those in use", async () => {
    const { shell, use, options } = await withSandbox({ limits: { shownChars: 100 } });
    await shell("true");
    await use("monitor_shell", { command: "sleep 100" });
    const [folder] = readdirSync(options.dir);
    const logs = `${options.dir}/${folder}/files/logs`;
    utimesSync(`${logs}/${await until(() => readdirSync(logs)[0])}`, 1, 1);
    for (let age = 1; age <= 100; age++) {
      const path = `${logs}/${age}.log`;
      writeFileSync(path, "");
      utimesSync(path, 1000 - age, 1000 - age);
    }
    await shell("seq 1000");
    expect(await shell("cd; ls .logs | wc -l; ls .logs/99.log .logs/100.log 2>/dev/null")).toMatch(
      /\n101\n.logs\/99.log\n$/,
    );
  });

  test("logs each action before it runs, and how it ended", async () => {
    const { shell, use, workspace } = await withSandbox();
    await shell("exit 7");
    await use("write_file", { path: "/etc/passwd", content: "private words" });
    expect(await auditOf(workspace)).toMatchObject([
      { v: 1, action: "run_shell", input: { command: "exit 7" } },
      { v: 1, action: "exit", exitCode: 7 },
      { v: 1, action: "end", ok: true },
      { v: 1, action: "write_file", input: { path: "/etc/passwd", bytes: 13 } },
      { v: 1, action: "end", ok: false, error: "/etc/passwd is outside /workspace." },
    ]);
  });
});
