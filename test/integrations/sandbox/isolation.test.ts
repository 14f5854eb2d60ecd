import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { ClassicLevel } from "classic-level";
import { embeddedBus } from "safepoint";
import { openWorkspace, sandboxTools } from "safepoint/sandbox";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { bubblewrap } from "../../../sandbox/isolation/bubblewrap.ts";
import { compiled } from "../../support/compiled.ts";
import { bySteps, family, spawn as spawnAgent } from "../../support/family.ts";
import { call, record, tempDir, until } from "../../support/harness.ts";
import { auditOf, needs, processesWith, uniqueSeconds, withSandbox } from "../../support/sandbox.ts";

const { there, title } = needs("a sandbox", "bwrap");

const filesIn = (dir) =>
  readdirSync(dir, { recursive: true })
    .map((name) => join(dir, name))
    .filter((path) => statSync(path).isFile());

describe.skipIf(!there)(title, () => {
  test("has none of the host's files, variables, processes or open files", async () => {
    const secret = join(tempDir(), "secret");
    writeFileSync(secret, "host secret");
    vi.stubEnv("HOST_ONLY", "host secret");
    onTestFinished(() => vi.unstubAllEnvs());
    // LevelDB leaves its files open across an exec.
    const db = new ClassicLevel(tempDir());
    await db.open();
    onTestFinished(() => db.close());
    const { shell, options } = await withSandbox();

    const hidden = [secret, options.dir, process.cwd(), "/root", "/home", "/etc/shadow", "/usr/src", "/sys"];
    expect(await shell(`ls -d ${hidden.join(" ")} 2>/dev/null`)).toBe("Exit code 2.");
    expect(await shell("cat /proc/*/environ | grep -ac HOST_ONLY")).toBe("Exit code 1.\n0\n");
    expect(await shell("cat /proc/*/comm | sort -u")).toMatch(/^Exit code 0.\n((bash|cat|sort)\n)+$/);
    // A program holds its libraries and locale open as it starts. So there is no pipeline, and the `cat` that relays
    // the output must be asleep first.
    const relayStarted = "until grep -qs '(cat) S' /proc/[0-9]*/stat; do :; done";
    const [, ...open] = (await shell(`${relayStarted}; readlink /proc/[0-9]*/fd/*`)).trim().split("\n");
    expect(open.length).toBeGreaterThanOrEqual(3);
    expect(open.filter((target) => !/^(pipe:|socket:|\/dev\/null|\/proc)/.test(target))).toEqual([]);
  });

  test("cannot change the system, gain privileges or make namespaces", async () => {
    const { shell, options } = await withSandbox();
    expect(await shell("for at in / /usr/bin /etc /dev; do touch $at/x 2>/dev/null && echo $at; done")).toBe(
      "Exit code 1.",
    );
    expect(await shell("grep -E 'CapEff|NoNewPrivs' /proc/self/status")).toMatch(
      /CapEff:\t0+\nNoNewPrivs:\t1/,
    );
    expect(await shell("unshare --user true")).toMatch(/^Exit code 1.*unshare failed/s);
    await shell("touch mine");
    const mine = filesIn(options.dir).find((path) => path.endsWith("mine"));
    expect(statSync(mine).uid).not.toBe(0);
    expect(statSync(join(options.dir, readdirSync(options.dir)[0])).mode & 0o777).toBe(0o700);
  });

  test("has no network by default", async () => {
    let connections = 0;
    const server = createServer().on("connection", () => connections++);
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const { shell } = await withSandbox();
    expect(await shell(`echo hi >/dev/tcp/127.0.0.1/${server.address().port}`)).toContain(
      "Connection refused",
    );
    expect(await shell("env | grep -ci proxy")).toBe("Exit code 1.\n0\n");
    expect(connections).toBe(0);
  });

  test("keeps one agent out of another's home, whatever their names", async () => {
    const { runtime, shell, use, options } = await withSandbox();
    await shell("echo diary >diary; echo ours >~/shared/plan");
    const home = filesIn(options.dir).find((path) => path.endsWith("diary"));
    for (const name of ["bob", "Alice", "alice/..", "../assistant.alice"]) {
      const other = runtime.agent("assistant", name);
      expect(await shell(`find /workspace /tmp -type f; cat ${home} 2>/dev/null`, other)).toBe(
        "Exit code 1.",
      );
      expect(await use("read_file", { path: home }, other)).toContain("is outside /workspace");
    }
    expect(readdirSync(options.dir)).toHaveLength(5);
  });

  test("gives children their own homes and the root's shared folder, and delete() removes it all", async () => {
    const dir = tempDir();
    const tools = sandboxTools({ dir });
    const sign = (name) => call("run_shell", { command: `touch ${name} ~/shared/${name}; chmod 0 . ~` });
    const { root, news } = await family({
      boss: { tools, subagents: ["middle"], script: bySteps(spawnAgent("middle")) },
      middle: { subagents: ["worker"], script: bySteps(spawnAgent("worker")) },
      worker: { tools, script: bySteps(sign("worker")) },
    });
    await root.send("Go.");
    await news.next("tool", { name: "spawn_agent", status: "ok" });
    const workspace = openWorkspace({ dir }, root);
    expect(await workspace.read("shared/worker")).toHaveLength(0);
    await expect(workspace.read("worker")).rejects.toThrow("There is no file /workspace/project/worker.");
    expect(readdirSync(dir)).toHaveLength(2);
    await root.delete();
    expect(readdirSync(dir)).toEqual([]);
  });

  test("is removed while a command runs, and a link in it takes nothing of the host's along", async () => {
    const outside = tempDir();
    writeFileSync(join(outside, "keep"), "");
    const { agent, use, workspace, options } = await withSandbox();
    const seconds = uniqueSeconds();
    await use("monitor_shell", {
      command: `ln -s ${outside} link; mkdir -m 0 locked; touch ready; sleep ${seconds}`,
    });
    await until(() => workspace.read("ready").catch(() => {}));
    await agent.delete();
    expect([readdirSync(options.dir), processesWith(seconds), readdirSync(outside)]).toEqual([
      [],
      [],
      ["keep"],
    ]);
  });

  test("is not brought back by a call that ends after another worker has removed it", async () => {
    const { agent, use, options } = await withSandbox();
    const [news, seconds] = [record(agent), uniqueSeconds()];
    await use("monitor_shell", { command: `echo ready; exec sleep ${seconds}` });
    await news.next("tool", { status: "notice" });
    rmSync(join(options.dir, readdirSync(options.dir)[0]), { recursive: true });
    await agent.interrupt();
    await news.next("tool", { status: "error" });
    expect(readdirSync(options.dir)).toEqual([]);
  });

  test("is removed although another worker's program writes to it for a moment more", async () => {
    const { agent, shell, options } = await withSandbox();
    await shell("touch claim");
    // Like a browser, it goes on until it sees that its claim is gone, and a little longer.
    const script = `until [ ! -e claim ]; do : >$((n++ % 3000)); ((n == 3000)) && echo ready; done
      sleep 0.1 & while kill -0 $!; do : >$((n++ % 3000)); done`;
    const cwd = join(options.dir, readdirSync(options.dir)[0], "files/workspace/project");
    const writer = spawn("bash", ["--norc", "-c", script], { cwd, stdio: ["ignore", "pipe", "ignore"] });
    onTestFinished(() => void writer.kill("SIGKILL"));
    await once(writer.stdout, "data");
    await agent.delete();
    expect(readdirSync(options.dir)).toEqual([]);
  });

  test("leaves no process and no folder, at whichever moment of its start a call is deleted", async () => {
    const calls = [
      { name: "read_file", input: { path: "none" } },
      { name: "run_shell", input: { command: "touch ~/shared/a; sleep 100" } },
      { name: "write_file", input: { path: "big", content: "x".repeat(300_000) } },
    ];
    const script = ({ messages }) => (messages.length === 1 ? { calls } : "Ok.");
    const { agent, options } = await withSandbox({ definition: { script } });
    for (let ms = 0; ms < 60; ms += 3) {
      await agent.send("Go.");
      await setTimeout(ms);
      await agent.delete();
      expect([readdirSync(options.dir), processesWith(options.dir)]).toEqual([[], []]);
    }
  });

  test("gives each agent's programs its credentials, which then show nowhere", async () => {
    const store = tempDir();
    const { runtime, shell, use, model, options, workspace } = await withSandbox({
      credentials: ({ address }) => ({ TOKEN: `s3cr"et/of-${address.name}\n` }),
      env: { REGION: "north" },
      limits: { shownChars: 100 },
      definition: { bus: embeddedBus({ dir: store }) },
    });
    expect(await shell(`echo $REGION $TOKEN \${#TOKEN}`)).toBe("Exit code 0.\nnorth [credential TOKEN] 17\n");
    expect(await shell(`echo \${#TOKEN}`, runtime.agent("assistant", "bob"))).toBe("Exit code 0.\n15\n");
    expect(await shell(`printf %s \${TOKEN:0:6}; sleep 0.05; echo \${TOKEN:6}`)).toBe(
      "Exit code 0.\n[credential TOKEN]\n",
    );
    await shell("for n in $(seq 50); do echo $TOKEN; done | tee saved");
    expect(await use("read_file", { path: "saved", offset: 3 })).toMatch(/^edential TOKEN\]\n/);
    await shell("rm saved");
    await runtime.close();
    const stored = [...filesIn(store), ...filesIn(options.dir)].map((path) => readFileSync(path, "latin1"));
    expect(stored.join()).toContain("[credential TOKEN]");
    expect([...stored, JSON.stringify([model.requests, await auditOf(workspace)])].join()).not.toMatch(
      /s3cr|of-alice/,
    );
  });

  test("puts no credential in a command line on the host", async () => {
    const [token, seconds] = [`token-${uniqueSeconds()}`, `9${uniqueSeconds()}`];
    const { use } = await withSandbox({ credentials: { TOKEN: token } });
    await use("monitor_shell", { command: `sleep ${seconds}` });
    await until(() => processesWith(`sleep\0${seconds}`).length > 0);
    expect(processesWith(token)).toEqual([]);
  });

  test("may read a folder that the developer exposes, and not write to it", async () => {
    const data = join(tempDir(), "data");
    mkdirSync(data);
    writeFileSync(join(data, "set"), "rows");
    const { shell } = await withSandbox({ expose: [data] });
    expect(await shell(`cat ${data}/set; touch ${data}/new`)).toMatch(/^Exit code 1.\nrows.*Read-only/);
  });

  test("dies with its worker, even if the command has stalled its supervisor and ignores signals", async () => {
    const seconds = uniqueSeconds();
    const COMMAND = `kill -STOP -1; trap '' TERM HUP; setsid sleep ${seconds} & sleep ${seconds}`;
    const worker = spawn(process.execPath, [await compiled("test/integrations/sandbox/fixtures/worker.ts")], {
      env: { ...process.env, DIR: tempDir(), COMMAND },
    });
    onTestFinished(() => void worker.kill("SIGKILL"));
    await until(() => processesWith(`sleep\0${seconds}`).length === 2);
    worker.kill("SIGKILL");
    await expect.poll(() => processesWith(seconds)).toEqual([]);
  });

  test("opens an audit log of format 1, and refuses a later one", async () => {
    const options = { dir: tempDir() };
    // The name of the folder is part of the format.
    const folder = join(options.dir, "assistant-alice-de5e29ceb0b4b09755969f5df9225de3");
    mkdirSync(folder);
    const record = {
      v: 1,
      at: "2026-12-31T09:00:00.000Z",
      action: "run_shell",
      callId: "a",
      input: { command: "ls" },
    };
    writeFileSync(join(folder, "audit.jsonl"), `${JSON.stringify(record)}\n`);
    const workspace = openWorkspace(options, { address: { kind: "assistant", name: "alice" } });
    expect(await auditOf(workspace)).toEqual([record]);
    writeFileSync(join(folder, "audit.jsonl"), JSON.stringify({ ...record, v: 2 }));
    await expect(auditOf(workspace)).rejects.toMatchObject({ code: "sandbox_failed" });
  });
});

describe("with no isolation", () => {
  test("bubblewrap says what to install, or why it does not work", async () => {
    const bin = tempDir();
    vi.stubEnv("PATH", bin);
    onTestFinished(() => vi.unstubAllEnvs());
    const isolation = bubblewrap();
    await expect(isolation.prepare()).rejects.toThrow(/nothing ran.*apt install bubblewrap/);
    writeFileSync(join(bin, "bwrap"), "#!/bin/sh\necho 'No permissions' >&2; exit 1", { mode: 0o755 });
    if (process.platform === "linux")
      await expect(isolation.prepare()).rejects.toThrow(/No permissions.*user namespaces/s);
  });

  test("the tools refuse, nothing runs on the host, and the agent can still be deleted", async () => {
    vi.stubEnv("PATH", tempDir());
    onTestFinished(() => vi.unstubAllEnvs());
    const mark = join(tempDir(), "ran");
    const { agent, shell, use, options } = await withSandbox({ container: { image: "absent" } });
    expect(await shell(`: >${mark}`)).toMatch(/^Error: There is no sandbox here.*Install docker/s);
    expect(await use("write_file", { path: "a", content: "" })).toContain("There is no sandbox here");
    await agent.delete();
    expect([existsSync(mark), readdirSync(options.dir)]).toEqual([false, []]);
  });
});

test.each([
  [{ dir: "/usr/share/agents" }, "Every sandbox can read /usr/share"],
  [{ dir: "test/sandbox/dir", expose: ["test"] }, "agents could read each other's files"],
  [{ expose: ["no/such/folder"] }, "no/such/folder"],
  [{ credentials: { PIN: "12" } }, "too short to be masked"],
  [{ credentials: { TOKEN: undefined } }, "TOKEN"],
  [{ network: { allow: ["example.com/path"] } }, "with no path"],
  [{ network: { allow: [], upstream: "ftp://user:hunter2@proxy" } }, /^(?!.*hunter2).*an HTTP or SOCKS URL/],
  [{ container: { image: "--privileged" } }, "the name of an image"],
  [{ limit: {} }, "limit"],
])("sandboxTools refuses %j", (options, message) => {
  expect(() => sandboxTools({ dir: "unused", ...options })).toThrow(message);
});

test("a dir that leads into an exposed folder by a link is refused", () => {
  const [exposed, link] = [tempDir(), join(tempDir(), "link")];
  symlinkSync(exposed, link);
  expect(() => sandboxTools({ dir: join(link, "new"), expose: [exposed] })).toThrow("Choose another dir");
});
