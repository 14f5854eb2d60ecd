import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { call, tempDir, until } from "../../support/harness.ts";
import { needs, withSandbox } from "../../support/sandbox.ts";

const files = needs("files", "bwrap");
const chart = needs("a user's CSV", "bwrap", "gnuplot");

describe.skipIf(!files.there)(files.title, () => {
  test("have one path for the tools, the shell and the developer", async () => {
    const { use, shell, workspace } = await withSandbox();
    for (const path of ["a b/-c $(d) 'é'\n.txt", "~/tilde", "/workspace/x/../absolute", "shared/dot"]) {
      await use("write_file", { path, content: `in ${path}` });
      expect(await use("read_file", { path })).toBe(`in ${path}`);
      expect(`${await workspace.read(path)}`).toBe(`in ${path}`);
    }
    expect(await shell("ls -A . .. ../shared")).toBe(
      "Exit code 0.\n.:\na b\n\n..:\n.logs\nabsolute\nproject\nshared\ntilde\n\n../shared:\ndot\n",
    );
  });

  test("start in an empty folder, where git harms neither uploads nor settings", async () => {
    const { use, shell, workspace } = await withSandbox();
    await workspace.write("shared/sales.csv", "rows");
    const origin =
      "git init -q /tmp/o; cd /tmp/o; mkdir shared; echo lib >shared/lib; git add .; git commit -qm a";
    expect(await shell(`git config --global a.b c; (${origin}); git clone -q /tmp/o .`)).toBe("Exit code 0.");
    expect(await workspace.write("shared/more.csv", "")).toBe("/workspace/shared/more.csv");
    expect(await use("write_file", { path: "shared/new", content: "" })).toBe(
      "Wrote /workspace/project/shared/new",
    );
    expect(await shell("git clean -ffdx; git config a.b")).toBe("Exit code 0.\nRemoving shared/new\nc\n");
    expect(await use("read_file", { path: "shared/lib" })).toBe("lib\n");
    expect(await use("read_file", { path: "shared/sales.csv" })).toBe("rows");
    for (const harm of ["chmod 0 .", "cd; rm -rf project", "cd; rm -r project; touch project"]) {
      await shell(harm);
      expect(await shell("pwd")).toBe("Exit code 0.\n/workspace/project\n");
    }
  });

  test.each(["home", "upgrade/project"])("that version 0.1 left in %s keep their paths", async (folder) => {
    const { shell, use, workspace, options } = await withSandbox();
    await workspace.write("shared/sales.csv", "rows ");
    await shell(
      `cd; mv project src; mkdir .git .ssh; echo -n "a " >.env; echo -n "b " >src/x; echo -n "c " >.ssh/key`,
    );
    const files = join(options.dir, readdirSync(options.dir)[0], "files");
    mkdirSync(dirname(join(files, folder)), { recursive: true });
    renameSync(join(files, "workspace"), join(files, folder));

    expect(await use("read_file", { path: "src/x" })).toBe("b ");
    expect(await shell("cat .env /workspace/.env ~/.ssh/key shared/sales.csv; ls -A")).toBe(
      "Exit code 0.\na a c rows .env\n.git\nshared\nsrc\n",
    );
    await shell("git init -q; git clean -ffdx");
    expect(await shell("ls -A; cat ~/.ssh/key ~/shared/sales.csv")).toBe("Exit code 0.\n.git\nc rows ");
  });

  test.each([
    ["in the home, with settings of its own", "cd; rmdir project", ".cargo"],
    ["in a folder named project", "cd ~/project", "project/.cargo"],
  ])("of version 0.1 keep a repository %s", async (_, enter, settings) => {
    const { shell, options } = await withSandbox();
    await shell(`
      ${enter}; git init -q; mkdir .cargo; echo a >.cargo/config.toml; git add .cargo; git commit -qm one
      cd; mkdir .cache downloads; touch .cache/x; echo b >downloads/x; echo c >notes`);
    const files = join(options.dir, readdirSync(options.dir)[0], "files");
    renameSync(join(files, "workspace"), join(files, "home"));

    const paths = `{.,/workspace}/{${settings}/config.toml,downloads/x,notes}`;
    expect(await shell(`git status -suno; cat ${paths} | xargs; git clean -qfdx; ls ~/.cache`)).toBe(
      "Exit code 0.\na b c a b c\nx\n",
    );
  });

  test("keep a credential that is read and written back, and no other file gets it", async () => {
    const credentials = { DB: "postgres://app:tr0ub4dor-and-3@db/shop" };
    const { use, shell, workspace } = await withSandbox({ credentials, limits: { shownChars: 100 } });
    await shell(`printf '#%088d\\nURL=%s\\nPASSWORD=tr0ub4dor-and-3\\nPORT=1\\n' 0 "$DB" >.env`);
    const before = `${await workspace.read(".env")}`;
    const [, first, offset] = /^(.*URL=)\n… .* offset (\d+)\.\)$/s.exec(
      await use("read_file", { path: ".env" }),
    );
    const content = first + (await use("read_file", { path: ".env", offset: Number(offset) }));
    await use("write_file", { path: ".env", content: content.replace("PORT=1", "PORT=2") });
    await use("edit_file", { path: ".env", oldText: "WORD=[credential DB]", newText: "='[credential DB]'" });
    expect(`${await workspace.read(".env")}`).toBe(before.replace(/WORD=(.*)\nPORT=1/, "='$1'\nPORT=2"));

    expect(await use("write_file", { path: "copy", content })).toContain("[credential DB] as plain text");
    expect(`${await workspace.read("copy")}`).toBe(content);
  });

  test("are edited in place, with their mode, mark and line ends", async () => {
    const { use, shell, workspace } = await withSandbox();
    await shell(String.raw`printf '\xef\xbb\xbfa\r\nb\r\n' >f; chmod 750 f; printf 'a\xe9' >latin`);
    const edit = (path) => use("edit_file", { path, oldText: "a\nb", newText: "a\n$&\nb", replaceAll: null });
    expect(await edit("f")).toBe("Replaced 1 match in /workspace/project/f");
    expect(`${await workspace.read("f")}`).toBe("\ufeffa\r\n$&\r\nb\r\n");
    expect(await shell("stat -c %a f")).toBe("Exit code 0.\n750\n");
    expect(await edit("latin")).toContain("line 1 has the byte 0xE9");
    expect(await edit("none")).toContain("There is no file");
  });

  test("are read up to a bad byte, and an image that is none is refused", async () => {
    const { use, shell } = await withSandbox({ limits: { shownChars: 100 } });
    await shell(String.raw`{ seq 100; printf 'caf\xe9\n'; } >late; echo '<html>' >page.png`);
    expect(await use("read_file", { path: "late" })).toContain("Read more from offset 100");
    expect(await use("read_file", { path: "late", offset: 200 })).toContain("line 101 has the byte 0xE9");
    expect(await use("read_file", { path: "page.png" })).toContain(
      "not an image, despite its name: it holds text",
    );
  });

  test("are as a message's earlier command has left them", async () => {
    const calls = [
      { name: "monitor_shell", input: { command: "sleep 100" } },
      { name: "run_shell", input: { command: "sleep 0.2; echo old >f" } },
      { name: "edit_file", input: { path: "f", oldText: "old", newText: "new" } },
      { name: "run_shell", input: { command: "cat f" } },
    ];
    const script = [{ calls }, ({ messages }) => messages.at(-1).text];
    const { agent } = await withSandbox({ definition: { script } });
    expect((await agent.ask("Go.")).text).toBe("Exit code 0.\nnew\n");
  });

  test("can be used while a command that a preempt has made a task still runs", async () => {
    const { agent, use, workspace } = await withSandbox();
    await agent.send('Call run_shell {"command":"echo here >f; sleep 100"}');
    await until(() => workspace.read("f").catch(() => {}));
    await agent.send({ content: "Meanwhile.", strategy: "preempt" });
    expect(await use("write_file", { path: "g", content: "" })).toBe("Wrote /workspace/project/g");
  });

  test("keep their mode when they are replaced, and every byte", async () => {
    const { use, shell, workspace } = await withSandbox();
    await shell("touch run; chmod +x run");
    await use("write_file", { path: "run", content: "echo new" });
    expect(await shell("./run")).toBe("Exit code 0.\nnew\n");
    const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 251));
    expect((await workspace.read(await workspace.write("bytes", bytes))).equals(bytes)).toBe(true);
  });

  test("stay whole when a write fails", async () => {
    const { use, shell } = await withSandbox({ limits: { fileBytes: 1024 } });
    await use("write_file", { path: "note", content: "old" });
    expect(await use("write_file", { path: "note", content: "x".repeat(5000) })).toContain(
      "could not be written",
    );
    expect(await shell("cat note; ls -A")).toBe("Exit code 0.\noldnote\n");
  });

  test("cannot be reached outside the workspace, through a link either", async () => {
    const secret = join(tempDir(), "secret");
    writeFileSync(secret, "host secret");
    const { use, shell, workspace } = await withSandbox();
    await shell(
      `ln -s ${secret} file; ln -s ${join(secret, "..")} folder; ln -s /etc etc; ln -s ../shared inner`,
    );
    for (const path of [secret, "../../etc/passwd", "/workspace2/a", "file", "folder/secret", "etc/passwd"]) {
      expect(await use("read_file", { path })).toMatch(/^Error: .* (is outside|leads out of) \/workspace\.$/);
      expect(await use("write_file", { path, content: "mine" })).toMatch(/^Error: .* \/workspace\.$/);
      await expect(workspace.read(path)).rejects.toMatchObject({ code: "sandbox_failed" });
    }
    expect(readFileSync(secret, "utf8")).toBe("host secret");
    await use("write_file", { path: "inner/fine", content: "fine" });
    expect(await use("read_file", { path: "shared/fine" })).toBe("fine");
  });

  test("cannot have their mount points swapped for links", async () => {
    const { shell } = await withSandbox();
    expect(await shell("cd; mv shared old || rmdir .logs || echo fixed")).toMatch(/busy\nfixed\n$/);
  });

  test("are read in pages that join up, and an odd one gets a reason", async () => {
    const { use, shell, workspace } = await withSandbox({ limits: { shownChars: 100, transferBytes: 1000 } });
    const text = `a${"😀".repeat(80)}\r\n`;
    await workspace.write("long", `\ufeff${text}`);
    const [, first, offset] = /^(.*)\n… .* offset (\d+)\.\)$/s.exec(await use("read_file", { path: "long" }));
    expect(first + (await use("read_file", { path: "long", offset: Number(offset) }))).toBe(text);

    await shell("mkfifo pipe; : >empty; head -c 2000 /dev/zero >zeros");
    expect(await use("read_file", { path: "pipe" })).toContain("not a regular file");
    expect(await use("read_file", { path: "shared" })).toContain("is a folder");
    expect(await use("read_file", { path: "none" })).toContain("There is no file /workspace/project/none.");
    expect(await use("read_file", { path: "zeros" })).toContain("not UTF-8 text");
    await workspace.write("latin", Buffer.from("café", "latin1"));
    expect(await use("read_file", { path: "latin" })).toContain("not UTF-8 text");
    expect(await use("write_file", { path: "new/", content: "" })).toContain("names a folder");
    expect(await use("read_file", { path: "empty" })).toBe("(The file is empty.)");
    expect(await use("read_file", { path: "long", offset: 999 })).toContain("has only 163 characters");
    await expect(workspace.read("zeros")).rejects.toThrow("larger than the limit of 1000 bytes");
  });
});

describe.skipIf(!chart.there)(chart.title, () => {
  const csv = "month,sales\n1,73194\n2,88412\n3,61057\n";
  const plot = (path) =>
    call("run_shell", {
      command: `gnuplot -e 'set datafile separator ","; set terminal pngcairo; set output "/workspace/shared/chart.png"; plot "${path}" skip 1 with lines'`,
    });
  const PNG = "\x89PNG";

  test("in the shared workspace becomes a chart file, and only paths pass through the transcript", async () => {
    const script = [plot("/workspace/shared/sales.csv"), "The chart is /workspace/shared/chart.png"];
    const { agent, workspace, model } = await withSandbox({ definition: { script } });
    const { text } = await agent.ask(`Chart ${await workspace.write("shared/sales.csv", csv)}`);
    expect((await workspace.read(text.split(" ").at(-1))).toString("latin1", 0, 4)).toBe(PNG);
    expect(JSON.stringify(model.requests)).toContain("/workspace/shared/sales.csv");
    expect(JSON.stringify(model.requests)).not.toMatch(/73194|PNG\\r|iVBOR/);
  });

  test("that comes as an attachment goes back as one, and the model may look at it", async () => {
    const script = [
      ({ messages }) =>
        call("save_attachment", { blob: /[0-9a-f]{64}/.exec(messages[0].text)[0], path: "sales.csv" }),
      plot("sales.csv"),
      call("send_file", { path: "shared/chart.png", text: "Your chart." }),
      call("read_file", { path: "shared/chart.png" }),
      "Done.",
    ];
    const sent = [];
    const transport = { name: "mail", send: async (message) => sent.push(message) && "sent" };
    const messaging = { transports: [transport], person: { addresses: { mail: "pat" } } };
    const { agent, transcript } = await withSandbox({ definition: { script, messaging } });
    await agent.ask("Chart this.", {
      attachments: [{ name: "sales.csv", mediaType: "text/csv", data: Buffer.from(csv) }],
    });
    await expect
      .poll(() => sent[0]?.attachments)
      .toMatchObject([{ name: "chart.png", mediaType: "image/png" }]);
    const png = Buffer.from(sent[0].attachments[0].data);
    expect(png.toString("latin1", 0, 4)).toBe(PNG);
    expect(JSON.stringify(transcript(-2))).not.toMatch(/73194|iVBOR/);
    expect(transcript().at(-1).images).toEqual([{ url: `data:image/png;base64,${png.toString("base64")}` }]);
  });
});
