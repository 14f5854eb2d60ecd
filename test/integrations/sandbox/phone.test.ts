import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { sandboxTools } from "safepoint/sandbox";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { checkAdb, shellOf } from "../../../sandbox/phone/adb.ts";
import { typeText } from "../../../sandbox/phone/input.ts";
import { sh } from "../../../sandbox/phone/script.ts";
import { takeTurn } from "../../../sandbox/phone/turns.ts";
import { startAdbServer } from "../../support/adb-server.ts";
import { call, tempDir, until } from "../../support/harness.ts";
import { freePort } from "../../support/nats-server.ts";
import { auditOf, needs, processesWith, withSandbox } from "../../support/sandbox.ts";
import { standInDevice } from "../../support/stand-in-device.ts";

const { there, title } = needs("the phone", "adb", "bwrap");
const seed = Number(process.env.FUZZ_SEED ?? 1);
const numRuns = Number(process.env.FUZZ_RUNS ?? 40);

/** Two pixels wide and one high. */
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAADUlEQVR4nGP4z8AARAAI/gH/xp559wAAAABJRU5ErkJggg==",
  "base64",
);

/** If any of these ran, it would only record a call of `am`. */
const TRAPS = [
  "'",
  '"',
  "\\",
  "$(am)",
  "`am`",
  "; am;",
  "&& am",
  "| am",
  "'\\''",
  "$PATH",
  "*",
  "~",
  "#",
  "\n",
  " ",
];

/** What Android makes of these calls of `input text`. */
const typedBy = (calls) =>
  calls
    .map(([program, verb, word, ...more]) =>
      program === "input" && verb === "text" && more.length === 0
        ? word.replaceAll("%s", " ")
        : `<${program} ran>`,
    )
    .join("");

describe("the phone option", () => {
  const names = (phone) =>
    sandboxTools({ dir: tempDir(), phone })
      .map(({ name }) => name)
      .filter((name) => name.startsWith("phone_"));

  test("is what brings the tools", () => {
    expect([names(undefined).length, names({ serial: "a" }).length, names(() => undefined).length]).toEqual([
      0, 9, 9,
    ]);
  });

  test.each([{}, { serial: "" }, { serial: "-d" }, { serial: "a b" }])(
    "refuses %j, which names no device",
    (phone) => {
      expect(() => names(phone)).toThrow(/serial from `adb devices`/);
    },
  );
});

describe.skipIf(!there)(title, () => {
  let server;
  beforeAll(async () => {
    server = await startAdbServer();
  });
  afterAll(() => server?.stop());

  async function plugIn({ greeting, state } = {}) {
    const device = await standInDevice({ greeting });
    onTestFinished(() => server.disconnect(device.serial));
    await server.connect(device.serial, state);
    return { ...device, phone: { serial: device.serial, port: server.port, adb: "adb" } };
  }

  async function withPhone(options) {
    const device = await plugIn();
    return { device, ...(await withSandbox({ phone: device.phone, ...options })) };
  }

  /** Makes `input` wait, once it has been called, until the test lets it go. */
  function holdInput(device) {
    device.program("input", "until [ -e go ]; do sleep 0.01; done");
    return () => writeFileSync(join(device.root, "go"), "");
  }

  test("taps, holds, swipes and presses keys", async () => {
    const { use, device, workspace } = await withPhone();
    expect(await use("phone_tap", { x: 10, y: 20 })).toBe("Tapped (10,20).");
    await use("phone_tap", { x: 1, y: 2, holdMs: 800 });
    await use("phone_swipe", { from: { x: 5, y: 900 }, to: { x: 6, y: 100 } });
    await use("phone_key", { key: "back" });
    await use("phone_key", { key: "backspace", times: 3 });
    expect(device.calls()).toEqual([
      ["input", "tap", "10", "20"],
      ["input", "swipe", "1", "2", "1", "2", "800"],
      ["input", "swipe", "5", "900", "6", "100", "300"],
      ["input", "keyevent", "KEYCODE_BACK"],
      ["input", "keyevent", "KEYCODE_DEL", "KEYCODE_DEL", "KEYCODE_DEL"],
    ]);
    expect((await auditOf(workspace))[0]).toMatchObject({ action: "phone_tap", input: { x: 10, y: 20 } });
  });

  test("reports what a program on the phone complains of", async () => {
    const { use, device } = await withPhone();
    device.program("input", "echo 'cmd: Cannot find service: input' >&2; exit 20");
    expect(await use("phone_key", { key: "home" })).toBe("Error: cmd: Cannot find service: input");
  });

  test("shows the model a screenshot, and nothing that is not a whole one", async () => {
    const { use, device, transcript } = await withPhone();
    writeFileSync(join(device.root, "screen"), PNG);
    device.program("screencap", "cat screen");
    expect(await use("phone_screenshot")).toMatch(/2 pixels wide and 1 high/);
    expect(JSON.stringify(transcript())).toContain("image/png");
    for (const broken of [PNG.subarray(0, -4), ""]) {
      writeFileSync(join(device.root, "screen"), broken);
      expect(await use("phone_screenshot")).toMatch(/^Error: The phone gave no screenshot/);
    }
  });

  test("reads the UI tree, masked, and leaves no dump on the phone", async () => {
    const { use, device } = await withPhone({ credentials: { PIN: "a&b<c>d" } });
    const node =
      '<node package="com.bank" class="a.TextView" text="PIN a&amp;b&lt;c&gt;d" bounds="[0,0][100,50]"/>';
    device.program(
      "uiautomator",
      `echo '<hierarchy>${node}</hierarchy>' >"$2"; echo "UI hierchary dumped to: $2"`,
    );
    expect(await use("phone_ui_tree")).toBe('App: com.bank\nTextView "PIN [credential PIN]" (50,25)');
    expect(readdirSync(device.tmp)).toEqual([]);
    device.program("uiautomator", "echo 'ERROR: could not get idle state.' >&2");
    expect(await use("phone_ui_tree")).toMatch(
      /^Error: The screen could not be read.*could not get idle state/,
    );
  });

  test("opens an app by its package, and otherwise says why not", async () => {
    const { use, device } = await withPhone();
    device.program("cmd", "printf '%s\\n' com.notes.pro/.Main 'com.notes/.Home$Start' com.notes/.Other");
    expect(await use("phone_launch", { package: "com.notes" })).toBe("Opened com.notes.");
    expect(device.calls().at(-1).join(" ")).toMatch(/^am start -W .*LAUNCHER -n com.notes\/.Home\$Start$/);
    device.forget();
    expect(await use("phone_launch", { package: "x; am" })).toMatch(
      /no app x; am .*: com.notes, com.notes.pro\.$/,
    );
    expect(device.calls().map(([name]) => name)).toEqual(["cmd"]);
    for (const failure of ["echo 'Error: Activity not started' >&2", "exit 1"]) {
      device.program("am", failure);
      expect(await use("phone_launch", { package: "com.notes" })).toMatch(/^Error: com.notes did not open/);
    }
  });

  describe("quoting", () => {
    const nasty = (...more) =>
      fc
        .array(fc.constantFrom(...TRAPS, "-n", "a", "!", "(", "{", "\t", ...more), { minLength: 1 })
        .map((parts) => parts.join(""));

    test("brings any words to a program as they are", async () => {
      const device = await plugIn();
      const shell = shellOf(device.phone, new AbortController().signal);
      const word = fc.oneof(nasty("é", "😀", "\r", "\x01", "\x81"), fc.constant(""));
      const property = fc.asyncProperty(word, word, async (first, second) => {
        device.forget();
        await shell(sh`input ${first} ${second}`);
        expect(device.calls()).toEqual([["input", first, second]]);
      });
      await fc.assert(property, { seed, numRuns });
      expect(() => sh`input ${"a\0b"}`).toThrow(/NUL/);
    });

    test("types any text as it is", async () => {
      const device = await plugIn();
      const shell = shellOf(device.phone, new AbortController().signal);
      const ascii = String.fromCharCode(...Array.from({ length: 95 }, (_, index) => 32 + index));
      const property = fc.asyncProperty(nasty("%", "s", "%s", "% s", "%%s"), async (text) => {
        device.forget();
        await typeText(shell, text);
        expect(typedBy(device.calls())).toBe(text);
      });
      await fc.assert(property, { seed, numRuns, examples: [[ascii], ["100%sure"], ["% s'\n".repeat(70)]] });
    });
  });

  describe("phone_type", () => {
    test("types nothing of a text that it cannot type all of", async () => {
      const { use, device } = await withPhone({ credentials: { TWO: "first\tsecond", WIDE: "pässword" } });
      expect(await use("phone_type", { text: "Zoë" })).toMatch(/^Error: "ë" cannot be typed/);
      for (const credential of ["TWO", "WIDE"])
        expect(await use("phone_type", { credential })).toMatch(
          /^Error: The secret cannot be typed: [ -~]+$/,
        );
      expect(await use("phone_type", { credential: "constructor" })).toMatch(/no credential .* TWO, WIDE\.$/);
      expect(await use("phone_type", { secret: "secret:none" })).toMatch(/no reference to a secret/);
      expect(await use("phone_type", {})).toMatch(/exactly one/);
      expect(await use("phone_type", { text: "a", credential: "TWO" })).toMatch(/exactly one/);
      expect(device.commands).toEqual([]);
      await use("phone_type", { text: "a b\r\nc" });
      expect(device.calls()).toEqual([["input", "text", "a%sb\nc"]]);
    });

    test("keeps a credential out of adb's command line, the log and the transcript, when it fails too", async () => {
      const value = "opensesame it's";
      const { use, device, workspace, model } = await withPhone({ credentials: { PASSWORD: `${value}\n` } });
      vi.stubEnv("ADB_TRACE", "all");
      onTestFinished(() => vi.unstubAllEnvs());
      expect(await use("phone_type", { credential: "PASSWORD" })).toBe("Typed the credential PASSWORD.");
      expect(typedBy(device.calls())).toBe(value);
      device.program("input", 'echo "Cannot type $2" >&2; exit 1');
      expect(await use("phone_type", { credential: "PASSWORD" })).toBe(
        "Error: The phone's command ended with exit code 1.",
      );
      expect(JSON.stringify([device.commands, await auditOf(workspace), model.requests])).not.toContain(
        "opensesame",
      );
    });

    test("types a user's secret answer by its reference", async () => {
      const script = [
        call("ask_user", { question: "The code?", secret: true }),
        "Asked.",
        ({ messages }) => call("phone_type", { secret: /secret:\w+/.exec(messages.at(-1).text)[0] }),
        "Typed.",
      ];
      const { agent, news, device, workspace, model } = await withPhone({
        definition: { script, messaging: {} },
      });
      await agent.ask("Log in.");
      const { id } = await until(async () => (await agent.inbox())[0]);
      await agent.answer({ id, text: "sesame-493817" });
      await news.next("reply", { text: "Typed." });
      expect(typedBy(device.calls())).toBe("sesame-493817");
      expect(JSON.stringify([device.commands, await auditOf(workspace), model.requests])).not.toContain(
        "sesame",
      );
    });
  });

  describe("files", () => {
    test("pass both ways byte for byte, under any name, and only as paths", async () => {
      const { use, device, workspace, model } = await withPhone();
      const data = createHash("shake256", { outputLength: 700_001 }).digest();
      const phonePath = join(device.sdcard, TRAPS.join(""), `-é${TRAPS.join("")}`);
      await workspace.write("shared/in.bin", data);
      expect(await use("phone_push", { path: "shared/in.bin", phonePath })).toMatch(/^Copied 700001 bytes/);
      expect(readFileSync(phonePath).equals(data)).toBe(true);
      expect(await use("phone_pull", { phonePath, path: "a/out.bin" })).toBe(
        "Copied 700001 bytes to /workspace/project/a/out.bin",
      );
      expect((await workspace.read("a/out.bin")).equals(data)).toBe(true);
      expect(JSON.stringify(model.requests.at(-1).messages).length).toBeLessThan(5000);

      await workspace.write("empty", "");
      await use("phone_push", { path: "empty", phonePath });
      expect(await use("phone_pull", { phonePath, path: "a/out.bin" })).toMatch(/^Copied 0 bytes/);
      expect([device.calls(), readdirSync(join(phonePath, "..")).length]).toEqual([[], 1]);
    });

    test("that cannot be copied each get their reason", async () => {
      const { use, device, workspace } = await withPhone({ limits: { transferBytes: 1000 } });
      for (const size of [1000, 1001, 500_000])
        writeFileSync(join(device.sdcard, `${size}`), Buffer.alloc(size));
      const pull = (phonePath) => use("phone_pull", { phonePath, path: "out" });
      expect(await pull(device.sdcard)).toMatch(/is a folder.*1000\n1001/);
      expect(await pull(`${device.sdcard}/none`)).toMatch(/has no file/);
      expect(await pull("/dev/null")).toMatch(/not a regular file/);
      expect(await pull("-a")).toMatch(/must start with \//);
      expect(await pull(`${device.sdcard}/1001`)).toMatch(/larger than the limit of 1000/);
      expect(await pull(`${device.sdcard}/500000`)).toMatch(/larger than the limit of 1000/);
      await expect(workspace.read("out")).rejects.toThrow(/no file/);
      expect(await pull(`${device.sdcard}/1000`)).toMatch(/^Copied/);

      const push = (phonePath, path = "out") => use("phone_push", { path, phonePath });
      await workspace.write("large", Buffer.alloc(1001));
      expect(await push(`${device.sdcard}/new`, "large")).toMatch(/larger than the limit/);
      expect(await push(device.sdcard)).toMatch(/is a folder/);
      expect(await push(`${device.sdcard}/new/`)).toMatch(/is a folder/);
      expect(await push(`${device.sdcard}/1000/below`)).toMatch(/could not be written/);
      expect(readdirSync(device.sdcard)).toEqual(["1000", "1001", "500000"]);
    });

    test("never come from the host or go to it, through a link either", async () => {
      const { use, shell, device } = await withPhone();
      const host = join(tempDir(), "private");
      const phonePath = join(device.sdcard, "file");
      writeFileSync(host, "host");
      writeFileSync(phonePath, "phone");
      await shell(`ln -s ${host} link`);
      for (const path of [host, `../..${host}`, "link"]) {
        for (const name of ["phone_push", "phone_pull"])
          expect(await use(name, { path, phonePath })).toMatch(
            /^Error: .*(outside|leads out of) \/workspace/,
          );
      }
      expect([readFileSync(host, "utf8"), readFileSync(phonePath, "utf8")]).toEqual(["host", "phone"]);
    });

    test("stay as they were when only a part of the new one arrives", async () => {
      const { use, device, workspace } = await withPhone();
      const phonePath = join(device.sdcard, "file");
      writeFileSync(phonePath, "old on the phone");
      await workspace.write("file", "old in the workspace");
      device.program("base64", "echo AAAA");
      expect(await use("phone_push", { path: "file", phonePath })).toMatch(/could not be written/);
      expect([readdirSync(device.sdcard), readFileSync(phonePath, "utf8")]).toEqual([
        ["file"],
        "old on the phone",
      ]);

      device.program("base64", "echo AAAA; : >sent; exec sleep 600");
      const pulling = use("phone_pull", { path: "file", phonePath });
      await until(() => existsSync(join(device.root, "sent")));
      device.unplug();
      expect(await pulling).toMatch(/^Error: The connection to the phone .* was lost/);
      expect(`${await workspace.read("file")}`).toBe("old in the workspace");
    });
  });

  test("a cancel ends the adb client, and the rest of the text is not typed", async () => {
    const { agent, news, device } = await withPhone();
    const release = holdInput(device);
    await agent.send(`Call phone_type ${JSON.stringify({ text: "a".repeat(300) })}`);
    await until(() => device.calls().length > 0);
    const clients = () => processesWith(`-s\0${device.serial}\0`);
    expect(clients()).toHaveLength(1);
    await agent.interrupt();
    expect((await news.next("stopped")).confirmed).toHaveLength(1);
    expect(clients()).toEqual([]);
    await until(device.hungUp);
    release();
    await until(() => !device.busy());
    expect(device.calls()).toHaveLength(1);
  });

  test("actions take turns on one device, and hold up no other", async () => {
    const [held, other] = await Promise.all([plugIn(), plugIn()]);
    const release = holdInput(held);
    const begun = [];
    const act = ({ phone }, name, { signal } = new AbortController()) =>
      takeTurn(phone, signal, async (shell) => {
        begun.push(name);
        await shell(sh`input ${name}`);
        await shell(sh`input ${name}`);
      });
    const leaving = new AbortController();
    const [first, left, last] = [act(held, "first"), act(held, "left", leaving), act(held, "last")];
    leaving.abort(new Error("gone"));
    await expect(left).rejects.toThrow("gone");
    await act(other, "other");
    expect(begun).toEqual(["first", "other"]);
    release();
    await Promise.all([first, last]);
    expect(held.calls().map(([, name]) => name)).toEqual(["first", "first", "last", "last"]);
  });

  test("each agent gets the phone that the function gives it, or none", async () => {
    const [alices, bobs] = await Promise.all([plugIn(), plugIn()]);
    const phones = { alice: alices.phone, bob: bobs.phone, dave: { port: server.port } };
    const { use, runtime } = await withSandbox({ phone: async ({ address }) => phones[address.name] });
    const tapAs = (name, x) => use("phone_tap", { x, y: 0 }, runtime.agent("assistant", name));
    await tapAs("alice", 1);
    await tapAs("bob", 2);
    expect(await tapAs("carol", 3)).toBe("Error: You have no phone.");
    expect(await tapAs("dave", 4)).toMatch(/^Error: .*expected a serial/);
    expect([alices.calls(), bobs.calls()]).toEqual([
      [["input", "tap", "1", "0"]],
      [["input", "tap", "2", "0"]],
    ]);
  });

  describe("an error names the remedy", () => {
    const tapOn = async (phone) => (await withSandbox({ phone })).use("phone_tap", { x: 1, y: 1 });

    test("for a device that is absent, and no other device is used", async () => {
      const device = await plugIn();
      expect(await tapOn({ ...device.phone, serial: "absent" })).toMatch(/not connected.*adb -P \d+ devices/);
      expect(device.commands).toEqual([]);
    });

    test.each([
      ["silent", "offline", /is offline.*reconnect offline/],
      ["unauthorized", "unauthorized", /Allow USB debugging/],
      ["old", "device", /Android 7 or later/],
    ])("for a device that is %s", async (greeting, state, remedy) => {
      expect(await tapOn((await plugIn({ greeting, state })).phone)).toMatch(remedy);
    });

    test("for a server that is not running, and none is started", async () => {
      const port = await freePort();
      expect(await tapOn({ serial: "absent", port })).toMatch(`Run: adb -P ${port} start-server`);
      expect(processesWith(`:${port}\0fork-server`)).toEqual([]);
    });

    test("for a missing adb", async () => {
      const adb = join(tempDir(), "adb");
      expect(await tapOn({ serial: "absent", port: server.port, adb })).toMatch(
        /cannot be run.*apt install adb/,
      );
    });
  });

  test("checkAdb tells a working adb from a missing one and from another program", async () => {
    expect(await checkAdb()).toEqual({
      ok: true,
      detail: expect.stringMatching(/^Android Debug Bridge version \d/),
    });
    expect(await checkAdb(join(tempDir(), "adb"))).toEqual({
      ok: false,
      detail: expect.stringMatching(/cannot be run.*Install/),
    });
    expect(await checkAdb("true")).toEqual({
      ok: false,
      detail: expect.stringMatching(/does not answer as adb/),
    });
  });
});
