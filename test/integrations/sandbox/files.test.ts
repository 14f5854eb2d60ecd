import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { call, tempDir } from "../../support/harness.ts";
import { needs, withSandbox } from "../../support/sandbox.ts";

const files = needs("files", "bwrap");
const chart = needs("a user's CSV", "bwrap", "gnuplot");

describe.skipIf(!files.there)(files.title, () => {
  test("have one path for the tools, the shell and the developer", async () => {
    const { use, shell, workspace } = await withSandbox();
    for (const path of ["a b/-c $(d) 'é'\n.txt", "~/tilde", "/workspace/x/../absolute", "./shared/dot"]) {
      await use("write_file", { path, content: `in ${path}` });
      expect(await use("read_file", { path })).toBe(`in ${path}`);
      expect(`${await workspace.read(path)}`).toBe(`in ${path}`);
    }
    expect(await shell("ls -A . shared")).toBe(
      "Exit code 0.\n.:\n.logs\na b\nabsolute\nshared\ntilde\n\nshared:\ndot\n",
    );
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
    expect(await shell("cat note; ls -A")).toBe("Exit code 0.\nold.logs\nnote\nshared\n");
  });

  test("cannot be reached outside the workspace, through a link either", async () => {
    const secret = join(tempDir(), "secret");
    writeFileSync(secret, "host secret");
    const { use, shell, workspace } = await withSandbox();
    await shell(
      `ln -s ${secret} file; ln -s ${join(secret, "..")} folder; ln -s /etc etc; ln -s shared inner`,
    );
    for (const path of [secret, "../etc/passwd", "/workspace2/a", "file", "folder/secret", "etc/passwd"]) {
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
    expect(await shell("mv shared old || rmdir .logs || echo fixed")).toMatch(/busy\nfixed\n$/);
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
    expect(await use("read_file", { path: "none" })).toContain("There is no file /workspace/none.");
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
      command: `gnuplot -e 'set datafile separator ","; set terminal pngcairo; set output "shared/chart.png"; plot "${path}" skip 1 with lines'`,
    });
  const PNG = "\x89PNG";

  test("in the shared workspace becomes a chart file, and only paths pass through the transcript", async () => {
    const script = [plot("shared/sales.csv"), "The chart is /workspace/shared/chart.png"];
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
