import { once } from "node:events";
import { readdirSync, readlinkSync } from "node:fs";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { until } from "../support/harness.ts";
import { needs, serveOwn, withSandbox } from "../support/sandbox.ts";

const { there, title } = needs("an agent's loopback", "bwrap", "socat", "curl");

async function hostSite() {
  const server = createServer((_, response) => response.end("the host's"));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return server.address().port;
}

/** What this process has open. */
const openFiles = () =>
  readdirSync("/proc/self/fd").flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return [];
    }
  });

describe.skipIf(!there)(title, () => {
  test.each([
    ["no network", undefined],
    ["a network", { allow: [] }],
  ])("joins its commands, and nobody else's, with %s", async (_, network) => {
    const started = await withSandbox({ network });
    const { shell, runtime } = started;
    await serveOwn(started, "mine");
    const urls = ["localhost", "127.0.0.1", "0.0.0.0", "sandbox"].map((host) => `http://${host}:8000`);
    expect(await shell(`curl -sS ${urls.join(" ")}`)).toBe(`Exit code 0.\n${"mine".repeat(4)}`);
    expect(await shell(`curl -s ${urls[0]}`, runtime.agent("assistant", "bob"))).toBe("Exit code 7.");
    expect(await shell(`curl -s http://127.0.0.1:${await hostSite()}`)).toBe("Exit code 7.");
  });

  test("leads a port that the list names to the host, and the others to the agent's own servers", async () => {
    const [port, unlisted] = [await hostSite(), await hostSite()];
    const started = await withSandbox({ network: { allow: [`localhost:${port}`] } });
    await serveOwn(started, "mine");
    const both = `http://localhost:${port} http://localhost:8000 http://localhost:8000`;
    for (const flags of ["", "--proxytunnel"])
      expect(await started.shell(`curl -sS ${flags} ${both}`)).toBe("Exit code 0.\nthe host'sminemine");
    expect(await started.shell(`curl -sS http://localhost:${unlisted}`)).toContain(
      "not on the sandbox's allow-list",
    );
  });

  test("gives each command a proxy that outlasts the others'", async () => {
    const url = `http://127.0.0.1:${await hostSite()}`;
    const { use, shell, workspace } = await withSandbox({ network: { allow: [url] } });
    const after = (file) => `until [ -e ~/${file} ]; do sleep 0.01; done`;
    await use("monitor_shell", { command: `touch ~/first; ${after("second")}` });
    // A command could take the usual port before the monitor does.
    await until(() => workspace.read("~/first").catch(() => {}));
    const firstProxyGone = "while (: </dev/tcp/127.0.0.1/3128) 2>/dev/null; do sleep 0.01; done";
    expect(await shell(`touch ~/second; ${firstProxyGone}; curl -sS ${url}`)).toBe(
      "Exit code 0.\nthe host's",
    );
  });

  test("is let go when its last program ends, and when the agent is deleted", async () => {
    const { use, shell, agent } = await withSandbox();
    const current = async () => /net:\[\d+\]/.exec(await shell("readlink /proc/self/ns/net"))[0];
    const brief = await current();
    expect(openFiles()).not.toContain(brief);
    await use("monitor_shell", { command: "sleep 100" });
    const held = await until(async () => {
      const name = await current();
      return openFiles().includes(name) && name;
    });
    await agent.delete();
    expect(openFiles()).not.toContain(held);
  });
});
