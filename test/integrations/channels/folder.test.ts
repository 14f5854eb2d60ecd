import { appendFileSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { SafepointError } from "../../../base/error.ts";
import { folderChannel } from "../../../integrations/channels/folder/folder-channel.ts";
import { manualClock } from "../../../simulator/manual-clock.ts";
import { tempDir, until } from "../../support/harness.ts";
import { failing, runChannel } from "./stand-in-link.ts";

const names = ({ events }) => events.map(({ content }) => content.name).sort();

function setUp(dir = tempDir()) {
  return {
    dir,
    watch: (options, link) => runChannel(folderChannel({ dir, settleMs: 100, ...options }), link),
    write(name, data = "Hi") {
      mkdirSync(dirname(join(dir, name)), { recursive: true });
      writeFileSync(join(dir, name), data);
    },
  };
}

test("a new file in a new subfolder gives its text, and a change gives another event", async () => {
  const { dir, watch, write } = setUp();
  const run = await watch();
  write("a/b/note.txt", "Héllo");
  const modified = statSync(join(dir, "a/b/note.txt")).mtime.toISOString();
  expect(await run.event()).toEqual({
    id: expect.any(String),
    source: { type: "folder" },
    content: { name: "a/b/note.txt", change: "added", size: 6, modified, text: "Héllo" },
  });
  write("a/b/note.txt", "Bye");
  expect((await run.event(1)).content).toMatchObject({ change: "changed", text: "Bye" });
  expect(run.events[1].id).not.toBe(run.events[0].id);
});

test("a file is not delivered while it grows, and no timer is left once it is", async () => {
  const { dir, watch, write } = setUp();
  const clock = manualClock();
  write("log.txt", "1");
  const run = await watch({ existing: "deliver" }, { clock });
  for (const piece of "234") {
    await until(() => clock.pending().length > 0);
    appendFileSync(join(dir, "log.txt"), piece);
    await clock.advance(100);
  }
  await until(() => clock.advance(100).then(() => run.events.length > 0 && clock.pending().length === 0));
  expect(run.events.map(({ content }) => content.text)).toEqual(["1234"]);
});

test("binary and long files are attached, and one over the limit is only named", async () => {
  const { watch, write } = setUp();
  const run = await watch({ textBytes: 4, maxBytes: 8 });
  write("a.PNG", Uint8Array.of(137, 80));
  write("b.txt", "12345");
  write("c.txt", "123456789");
  await run.event(2);
  const [a, b, c] = run.events.toSorted((x, y) => x.id.localeCompare(y.id));
  expect(a.attachments).toEqual([
    { name: "a.PNG", mediaType: "application/octet-stream", data: Buffer.of(137, 80) },
  ]);
  expect([a.content.problem, b.content.problem]).toEqual([expect.stringMatching(/is not a PNG/), undefined]);
  expect([b.content.text, `${b.attachments[0].data}`]).toEqual([undefined, "12345"]);
  expect([c.content.omitted, c.attachments]).toEqual(["The file is over 8 bytes.", undefined]);
});

test("text in another encoding is attached with the cause, and an image has the type of its bytes", async () => {
  const { watch, write } = setUp();
  const run = await watch();
  write("a.csv", Buffer.from("\ufeffa;b", "utf16le"));
  write("b.png", Buffer.from("GIF89a\0;"));
  await run.event(1);
  const [a, b] = run.events.toSorted((x, y) => x.id.localeCompare(y.id));
  expect(a.content.problem).toBe("The file is not UTF-8 text: it is UTF-16, by its byte order mark.");
  expect([a.attachments.length, b.attachments[0].mediaType, b.content.problem]).toEqual([
    1,
    "image/gif",
    undefined,
  ]);
});

test.each(["before", "after"])(
  "hidden, temporary and linked files made %s it starts are ignored",
  async (when) => {
    const { dir, watch, write } = setUp(join(tempDir(), ".inbox"));
    const outside = setUp();
    mkdirSync(dir);
    outside.write("private.txt");
    let run = when === "after" && (await watch());
    for (const name of [".env", ".git/config", "a.txt~", "a.swp", "~$a.docx", "#a#", "a.crdownload"])
      write(name);
    symlinkSync(join(outside.dir, "private.txt"), join(dir, "link.txt"));
    symlinkSync(outside.dir, join(dir, "linked"));
    write("b.part");
    run ||= await watch({ existing: "deliver" });
    renameSync(join(dir, "b.part"), join(dir, "b.txt"));
    await run.event();
    write("c.txt");
    await until(() => names(run).includes("c.txt"));
    expect([names(run), run.reports]).toEqual([["b.txt", "c.txt"], []]);
  },
);

test("the first run skips what is there, and a later one catches up with the ids that any worker gives", async () => {
  const { dir, watch, write } = setUp();
  for (const name of ["a-old", "b-edited"]) write(name);
  const first = await watch();
  write("c-seen");
  await first.event();
  await first.stop();
  write("b-edited", "Again");
  write("d-missed");
  const copy = new Map(first.state);
  const [second, twin] = [await watch({}, { state: first.state }), await watch({}, { state: copy })];
  await Promise.all([second.event(1), twin.event(1)]);
  expect([names(first), names(second)]).toEqual([["c-seen"], ["b-edited", "d-missed"]]);
  const ids = ({ events }) => events.map(({ id }) => id).sort();
  expect(ids(twin)).toEqual(ids(second));

  const { size } = copy;
  rmSync(join(dir, "a-old"));
  await until(() => copy.size < size);
});

test("a file that fails is tried again, and a hopeless one is not", async () => {
  const { watch, write } = setUp();
  const store = failing(new SafepointError("invalid_event", "No."), new Error("Not now."));
  const run = await watch({}, { store });
  write("hopeless");
  await until(() => run.reports[0]);
  write("fine");
  await run.event();
  expect([names(run), run.reports.length]).toEqual([["fine"], 2]);
});

test("a folder that is missing, or is removed later, ends the run with an error", async () => {
  const { dir, watch } = setUp();
  await expect(watch({ dir: join(dir, "none") })).rejects.toMatchObject({ code: "invalid_config" });
  const run = await watch();
  rmSync(dir, { recursive: true });
  mkdirSync(dir);
  await expect(run.ended).rejects.toThrow(/removed/);
});

test("an empty dir and too short a settling time are refused", () => {
  expect(() => folderChannel({ dir: "", settleMs: 1 })).toThrow(/dir.*settleMs/);
});
