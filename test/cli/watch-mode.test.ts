import { mkdirSync, renameSync } from "node:fs";
import { expect, test } from "vitest";
import { until } from "../support/harness.ts";
import { safepoint } from "./in-process.ts";
import { useBuild } from "./project.ts";

const project = useBuild();

const agent = (more = "") => `
  import { defineAgent } from "safepoint";
  import { word } from "./lib/word.ts";
  const generate = async () => ({ text: word + " " + process.env.MARK, calls: [] });
  export default defineAgent({ name: "echo", model: { generate }, router: false, ${more} });`;

const word = (text) => `export const word: string = "${text}";`;

test.each(["module", "commonjs"])(
  "in a %s project, each save reloads, and a broken one keeps it serving",
  async (type) => {
    const { start, write, path } = project({ type, files: { "agent.ts": agent(), ".env": "MARK=a" } });
    mkdirSync(path("lib"));
    const server = start("serve agent.ts --watch --json");
    const last = (expected) => until(() => server.json.at(-1)?.type === expected);
    const send = (args) => safepoint(`send echo alice --dir ${path(".safepoint")} ${args}`);
    const says = (text) =>
      expect.poll(async () => (await send("--wait hi")).stdout, { interval: 100 }).toBe(`${text}\n`);
    await last("broken");
    write("agent.ts", agent());
    write("lib/word.ts", word("one"));
    await last("ready");
    await says("one a");
    const watch = start("watch echo alice --after 0");
    await watch.printed("one a");

    write("lib/word.ts~", word("two"));
    renameSync(path("lib/word.ts~"), path("lib/word.ts"));
    await says("two a");
    write(".env", "MARK=b");
    await says("two b");

    write("lib/word.ts", "export const = ;");
    await last("broken");
    await says("two b");
    write("lib/word.ts", word("three"));
    await says("three b");

    write(
      "agent.ts",
      agent('plugins: [{ name: "bad", start: async () => { throw new Error("No start."); } }]'),
    );
    await server.printed("No start.");
    await says("three b");

    const reloads = server.json.length;
    write("agent.ts", agent());
    const sent = [];
    while (server.json.length === reloads) sent.push(await send("--strategy queue --wait hi"));
    expect(sent.filter(({ code }) => code !== 0)).toEqual([]);
    await watch.printed("three b");
    expect((await server.kill("SIGINT")).code).toBe(0);
  },
);
