import { execFile, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { openWorkspace, sandboxTools } from "safepoint/sandbox";
import { describe, expect, test } from "vitest";
import { Account } from "../../sandbox/disk/account.ts";
import { onlyRemoves } from "../../sandbox/disk/only-removes.ts";
import { compiled } from "../support/compiled.ts";
import { tempDir, until } from "../support/harness.ts";
import { needs, processesWith, uniqueSeconds, withSandbox } from "../support/sandbox.ts";

const { there, title } = needs("the disk quota", "bwrap", "fallocate", "python3");
const MIB = 2 ** 20;
const limits = { diskBytes: 4 * MIB, diskFiles: 300 };
const STOPPED =
  /The command was stopped, because your disk quota is 4 MiB, and you use .* remove files first/;
const piece = (name) => `head -c 1M /dev/zero >${name}`;
/** Each writer here ends by itself, so a broken quota cannot fill the machine's disk. */
const FILL = `for i in 1 2 3 4 5; do ${piece("f$i")}; done`;

/** In memory, since what other tests remove from a shared disk can hide a short command's writes for a while. */
const withQuota = () => withSandbox({ limits, dir: tempDir("/dev/shm") });

describe.skipIf(!there)(title, () => {
  test.for([
    ["several files", `${FILL}; sleep 600`],
    ["one file", "head -c 20M /dev/zero >f"],
    ["fallocate", "for i in 1 2; do fallocate -l 3M f$i; done"],
    ["the shared folder", `cd ~/shared; ${FILL}`],
    [
      "a sparse file that it fills",
      `${piece("g")}; truncate -s 4M f; dd if=/dev/zero of=f bs=1M count=4 conv=notrunc`,
    ],
    [
      "open files that it has removed",
      `for i in 3 4 5 6 7; do exec {fd}>f; rm f; ${piece("&$fd")}; done; sleep 600`,
    ],
    [
      "mapped files that it has removed",
      `python3 -c "
import ctypes, os, time
for i in range(5):
  f = os.open('f', os.O_RDWR | os.O_CREAT); os.unlink('f'); os.write(f, bytes(1 << 20))
  ctypes.CDLL(None).mmap(None, 1 << 20, 1, 1, f, 0); os.close(f)
time.sleep(600)"`,
    ],
  ])("stops a command that passes it with %s", async ([, command]) => {
    const { shell } = await withQuota();
    expect(await shell(command)).toMatch(STOPPED);
  });

  test("stops a command that makes too many files", async () => {
    const { shell } = await withQuota();
    expect(await shell("touch {1..400}; sleep 600")).toMatch(/stopped, because your disk quota is 300 files/);
  });

  test("counts neither holes nor a file's further names, and refuses one large allocation at once", async () => {
    const { shell, workspace } = await withQuota();
    await shell(`truncate -s 4M a b c; ${piece("f")}; for i in 1 2 3 4 5; do ln f f$i; done`);
    await expect(workspace.write("g", Buffer.alloc(3.5 * MIB))).rejects.toThrow(/you use 1(\.1)? MiB/);
    expect(await shell("fallocate -l 20M g")).toMatch(/^Exit code 153\. A write was stopped .* disk quota/);
    expect(await shell("fallocate --keep-size -l 20M f")).toMatch(/^Exit code 1\..*unsupported/s);
    expect(await shell("fallocate --punch-hole -l 1M f")).toBe("Exit code 0.");
  });

  test("lets an agent that is over it list and remove, and add nothing", async () => {
    const { shell, use, workspace } = await withQuota();
    await shell(`${FILL} 2>/dev/null`);
    expect(await shell("echo more >>f1")).toMatch(/^Exit code 153\. You have no room/);
    expect(await use("write_file", { path: "g", content: "more" })).toMatch(/no room .* Remove files first/);
    await expect(workspace.write("g", "more")).rejects.toMatchObject({ code: "sandbox_failed" });
    expect(await shell(`: ${"long ".repeat(1000)}`)).toMatch(/A call this long does not run/);
    // A long link takes a block, though nothing is written to it.
    expect(await shell("ln -s $(printf %0200d 0) far")).toMatch(STOPPED);
    expect(await shell("mkdir other")).toMatch(/The command did not run/);
    expect(await shell("ls -d f1 other 2>/dev/null | sort")).toMatch(/\nf1\n$/);
    expect(await shell("rm -r f*")).toBe("Exit code 0.");
    expect(await shell("mkdir other && echo more >other/g")).toBe("Exit code 0.");
  });

  test("counts what an earlier worker left, and the audit log", async () => {
    const { shell, options } = await withQuota();
    const other = await withQuota();
    await other.shell("true");
    const [name] = readdirSync(other.options.dir);
    mkdirSync(join(options.dir, name));
    writeFileSync(join(options.dir, name, "audit.jsonl"), Buffer.alloc(5 * MIB, "\n"));
    expect(await shell("true")).toMatch(/^Exit code 0\. You have no room, .* you use 5 MiB/);
  });

  test("counts the shared folder for each agent of a tree, and writes that come at once", async () => {
    const { options, agent, workspace } = await withQuota();
    const child = openWorkspace(options, { address: { kind: "child", name: "c" }, root: agent.address });
    await child.write("note", "");
    const writes = [1, 2, 3].map((name) => workspace.write(`shared/${name}`, Buffer.alloc(1.5 * MIB)));
    const outcomes = (await Promise.allSettled(writes)).map(({ status }) => status);
    expect(outcomes.sort()).toEqual(["fulfilled", "fulfilled", "rejected"]);
    await expect(child.write("large", Buffer.alloc(1.5 * MIB))).rejects.toThrow(/disk quota/);
  });

  test("keeps logs to a share of it", async () => {
    const { shell } = await withQuota();
    for (let round = 0; round < 3; round++)
      expect(await shell("yes | head -c 3M")).toMatch(
        /no disk space for the output, and only its start is in/,
      );
    expect(await shell("cat ~/.logs/* | wc -c")).toBe(`Exit code 0.\n${MIB}\n`);
  });

  test("counts the browser's profile, and frees what sites have stored there", async () => {
    const { shell, options, workspace } = await withQuota();
    await shell("true");
    const profile = join(options.dir, readdirSync(options.dir)[0], "files/profile");
    const stored = join(profile, "chromium/Default");
    mkdirSync(join(stored, "IndexedDB"), { recursive: true });
    writeFileSync(join(stored, "IndexedDB/site"), Buffer.alloc(5 * MIB));
    writeFileSync(join(stored, "Cookies"), "");
    spawnSync("chmod", ["-R", "a+rwX", profile]);
    await expect(workspace.write("g", Buffer.alloc(4 * MIB))).rejects.toThrow(/you use 5(\.1)? MiB/);
    expect(await shell("echo more >g")).toBe("Exit code 0.");
    expect(readdirSync(stored)).toEqual(["Cookies"]);
  });

  test.for(["checkpoint", "copying"])("frees the %s that an interrupted login has left", async (copy) => {
    const { shell, options, workspace } = await withQuota();
    await shell("true");
    const profile = join(options.dir, readdirSync(options.dir)[0], "files/profile");
    for (const folder of ["chromium", copy]) {
      mkdirSync(join(profile, folder, "Default"), { recursive: true });
      writeFileSync(join(profile, folder, "Default/Cookies"), Buffer.alloc(2.5 * MIB));
    }
    spawnSync("chmod", ["-R", "a+rwX", profile]);
    await expect(workspace.write("g", Buffer.alloc(4 * MIB))).rejects.toThrow(/you use 5(\.1)? MiB/);
    expect(await shell("echo more >g")).toBe("Exit code 0.");
    expect(readdirSync(profile).sort()).toEqual(["chromium", "lock"]);
  });

  test("stops a monitor that passes it later, and spares one that sleeps", async () => {
    const { use, shell, agent } = await withQuota();
    const seconds = uniqueSeconds();
    await use("monitor_shell", { command: `sleep ${seconds}` });
    await use("monitor_shell", { command: `sleep 2; ${FILL}; sleep 600` });
    await until(async () =>
      JSON.stringify(await agent.history()).includes("stopped, because your disk quota"),
    );
    expect(await shell("rm f*")).toBe("Exit code 0.");
    expect(processesWith(seconds)).not.toEqual([]);
  });

  test("refuses limits that no agent could work in", () => {
    expect(() => sandboxTools({ dir: tempDir(), limits: { diskBytes: 100 } })).toThrow(/diskBytes/);
  });
});

/** The second `unshare` makes the worker an ordinary user, who cannot read a folder that has no permissions. */
const MOUNT = `mount -t tmpfs -o size=64m,nr_inodes=4000 tmpfs "$0" && exec unshare --map-user=1000 --map-group=1000 "$@"`;
const onSmallDisk = (dir, ...argv) => ["-rm", "sh", "-c", MOUNT, dir, ...argv];
const canMount = spawnSync("unshare", onSmallDisk("/tmp", "true")).status === 0;
if (!canMount && process.env.CI) throw new Error("This test needs unshare, and the right to mount a tmpfs.");

describe.skipIf(!there || !canMount)("on a small disk, by default", () => {
  test.for([
    ["no kind of writer takes the disk from the others", "quota"],
    ["the floor stops the writer, and not another agent's command", "floor"],
    ["an agent cleans up when it is full, and its audit log stays whole", "full"],
    ["an agent cleans up when it has no inodes left, also in the old layout", "inodes"],
    ["delete() works when it is full, with the store on it", "delete"],
  ])("%s", async ([, scenario], { signal }) => {
    const dir = tempDir();
    const argv = onSmallDisk(
      dir,
      process.execPath,
      await compiled("test/fixtures/small-disk.ts"),
      scenario,
      dir,
    );
    expect((await promisify(execFile)("unshare", argv, { signal })).stdout).toBe("passed\n");
  });
});

describe("an account", () => {
  const space = (free) => ({ quota: 1000, floor: 1600, free });

  test("asks for a measurement only once the disk has lost more than the agent has room for", () => {
    const account = new Account();
    account.measuring()(900, space(9000));
    account.suspect(100, space(8900));
    expect(account.needsMeasuring(space(8900))).toBe(false);
    account.suspect(1, space(8899));
    expect(account.needsMeasuring(space(8899))).toBe(true);
  });

  test("holds against an agent only what it has added below the floor", () => {
    const passed = (added) => {
      const account = new Account();
      account.suspect(500, space(1600));
      account.suspect(200, space(1400));
      account.measuring()(added, space(1400));
      return account.passed(space(1400));
    };
    expect([passed(500), passed(600), passed(700)]).toEqual([undefined, undefined, "floor"]);
  });
});

test.for([
  ["rm -rf 'a b' c/* && ls -la", true],
  ["du -sh * 2>/dev/null | sort -rh | head; find . -name '*.o' -delete", true],
  ["ls >list", false],
  ["rm a; touch b", false],
  ["ls $(touch a)", false],
  ["find . -ex''ec touch a +", false],
  ["ls | sort -ro list", false],
])("whether %s only removes: %s", ([command, expected]) => {
  expect(onlyRemoves(command)).toBe(expected);
});
