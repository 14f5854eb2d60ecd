import { once } from "node:events";
import { mkdir, readdir, utimes } from "node:fs/promises";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Server } from "proxy-chain";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { bubblewrap } from "../../sandbox/isolation/bubblewrap.ts";
import { allows, hostOf, readRule } from "../../sandbox/network/allow-list.ts";
import { isPublic, judge } from "../../sandbox/network/destination.ts";
import { openGateway } from "../../sandbox/network/gateway.ts";
import { sweepSocketFolders } from "../../sandbox/network/socket-folder.ts";
import { Sandbox } from "../../sandbox/sandbox.ts";
import { tempDir } from "../support/harness.ts";
import { auditOf, needs, withSandbox } from "../support/sandbox.ts";

const { there, title } = needs("the network", "bwrap", "socat", "curl");

async function site() {
  const server = createServer((request, response) => response.end(`page ${request.url}`));
  const seen = { connections: 0 };
  server.on("connection", () => seen.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address();
  return Object.assign(seen, { port, host: `127.0.0.1:${port}` });
}

const sandboxWith = (gateway) =>
  new Sandbox({
    ...{ dir: tempDir(), name: "a", sharesWith: "a", mounts: [], credentials: {} },
    isolation: bubblewrap(),
    limits: { memoryBytes: 2 ** 30, processes: 64, fileBytes: 1024 },
    openGateway: (own) => openGateway(own, gateway),
  });

const curl = (url, flags = "") => `curl -sS --noproxy '' ${flags} ${url}`;

describe.skipIf(!there)(title, () => {
  test("reaches a server that is named, by HTTP and by a tunnel, and no other port or way", async () => {
    const [named, bus] = [await site(), await site()];
    const { shell, workspace } = await withSandbox({ network: { allow: [named.host, "127.0.0.1"] } });
    expect(await shell(`curl -s http://${named.host}/a?password=x`)).toBe("Exit code 0.\npage /a?password=x");
    expect(await shell(curl(`http://${named.host}/b`, "--proxytunnel"))).toBe("Exit code 0.\npage /b");
    expect(await shell(curl(`http://${bus.host}`))).toContain("is not on the sandbox's allow-list");
    expect(await shell(curl(`http://${bus.host}`, "--proxytunnel"))).toContain("403");
    expect(await shell(`curl -sS --noproxy '*' http://${named.host}`)).toMatch(/^Exit code 7/);
    expect(bus.connections).toBe(0);
    const logged = (await auditOf(workspace)).filter(({ action }) => action === "network");
    expect(logged.map(({ v, at, action, ...rest }) => rest).slice(1, 3)).toEqual([
      { host: "127.0.0.1", port: named.port, allowed: true },
      { host: "127.0.0.1", port: bus.port, allowed: false },
    ]);
  });

  test("outlasts the sweep that removes old sockets' folders, and no others", async () => {
    const { host } = await site();
    const parent = tempDir();
    await mkdir(join(parent, "safepoint-proxy-new"));
    await mkdir(join(parent, "other"));
    vi.stubEnv("TMPDIR", parent);
    onTestFinished(vi.unstubAllEnvs);
    const sandbox = sandboxWith({ rules: [readRule(host)] });
    const running = await sandbox.start({
      argv: ["sh", "-c", `echo; read _; curl -s http://${host}/a`],
      online: true,
    });
    await once(running.stdout, "data");
    running.stdout.pause();
    const old = (await readdir(parent)).filter((name) => name !== "safepoint-proxy-new");
    expect(old.filter((name) => name.startsWith("safepoint-proxy-"))).toHaveLength(1);
    for (const name of old) await utimes(join(parent, name), 0, 0);
    await sweepSocketFolders();

    expect((await readdir(parent)).filter((name) => /proxy|other/.test(name)).sort()).toEqual([
      "other",
      "safepoint-proxy-new",
    ]);
    running.stdin.end();
    expect(await text(running.stdout)).toBe("page /a");
    await running.ended;
  });

  test("refuses loopback under a wildcard, however it is spelt", async () => {
    const bus = await site();
    const { shell } = await withSandbox({ network: { allow: [`*:${bus.port}`] } });
    for (const host of ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]) {
      expect(await shell(curl(`http://${host}:${bus.port}`, "-g"))).toContain("is a private address");
      const tunnel = `printf 'CONNECT ${host}:${bus.port} HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' >&3; head -1 <&3`;
      expect(await shell(`exec 3<>/dev/tcp/127.0.0.1/3128; ${tunnel}`)).toContain("403 Forbidden");
    }
    expect(bus.connections).toBe(0);
  });

  test("connects to the address that it judged, and looks a name up once", async () => {
    const { port, host } = await site();
    const asked = [];
    const resolve = async (name) => asked.push(name) && [{ address: "127.0.0.1", family: 4 }];
    const rules = [`*.site.test:${port}`, host].map(readRule);
    const sandbox = sandboxWith({ rules, resolve });
    const script = `curl -s http://a.site.test:${port}/1; curl -sp http://B.site.test.:${port}/2; curl -s http://secret.other.test:${port}`;
    const running = await sandbox.start({ argv: ["sh", "-c", script], online: true });
    expect(await text(running.stdout)).toMatch(/^page \/1page \/2secret.other.test:\d+ is not on/);
    await running.ended;
    expect(asked).toEqual(["a.site.test", "b.site.test"]);
  });

  test("goes through each identity's own upstream proxy, whose password the sandbox never has", async () => {
    const { host } = await site();
    const users = [];
    const upstream = new Server({
      host: "127.0.0.1",
      port: 0,
      prepareRequestFunction: ({ username, password }) => void users.push(`${username} ${password}`),
    });
    await upstream.listen();
    onTestFinished(() => upstream.close(true));
    const { runtime, shell } = await withSandbox({
      network: ({ address: { name } }) =>
        name === "offline"
          ? undefined
          : { allow: [host], upstream: `http://${name}:pw-${name}@127.0.0.1:${upstream.port}` },
    });
    expect(await shell(`${curl(`http://${host}`)}; env | grep -c pw-`)).toBe("Exit code 1.\npage /0\n");
    expect(await shell(curl(`http://${host}`, "-p"), runtime.agent("assistant", "bob"))).toContain("page /");
    expect(await shell(curl(`http://${host}`), runtime.agent("assistant", "offline"))).toMatch(
      /^Exit code 7/,
    );
    expect(await shell(curl(`http://127.0.0.1:${upstream.port}`))).toContain(
      "is not on the sandbox's allow-list",
    );
    expect(users).toEqual(["alice pw-alice", "bob pw-bob"]);
  });
});

// These only classify text. Nothing is looked up, and nothing connects.
describe("an allow-list", () => {
  test.each([
    ["example.com", "example.com:443", true],
    [" Example.COM. ", "EXAMPLE.com:80", true],
    ["example.com", "example.com:22", false],
    ["example.com", "www.example.com:443", false],
    ["https://example.com/", "example.com:443", true],
    ["https://example.com", "example.com:80", false],
    ["*.example.com", "a.b.example.com:443", true],
    ["*.example.com", "badexample.com:443", false],
    ["*.example.com", "example.com.evil.test:443", false],
    ["bücher.example", "xn--bcher-kva.example:443", true],
    ["*", "anything.test:443", true],
    ["*", "anything.test:4222", false],
    ["0:0:0:0:0:0:0:1", "[::1]:80", true],
    ["[::1]:81", "[::1]:81", true],
  ])("with %j, %s is allowed: %s", (entry, destination, expected) => {
    const [, host, port] = /^(.*):(\d+)$/.exec(destination);
    expect(allows([readRule(entry)], hostOf(host), Number(port))).toBe(expected);
  });

  test.each([
    "",
    "*example.com",
    "a.*.com",
    "*.",
    "10.0.0.0/8",
    "a.com:0",
    "a.com:70000",
    "a b",
    "u@a.com",
    "ftp://a.com",
    "a.com,b.com",
    '"a.com"',
    ".a.com",
    "192.168.1.010",
  ])("refuses the entry %j", (entry) => expect(() => readRule(entry)).toThrow("is not a host"));

  test("counts as public only what is on the internet, and not on this machine", () => {
    const own = Object.values(networkInterfaces()).flatMap((each) => each.map(({ address }) => address));
    const special =
      "0.0.0.0 127.8.0.1 10.1.1.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 fe80::1 fd00::1";
    const wrapped = "::ffff:a00:1 64:ff9b::a00:1 2002:a00:1::1";
    expect([...`${special} ${wrapped}`.split(" "), ...own].filter(isPublic)).toEqual([]);
    expect(["93.184.215.14", "2606:2800:21f::1"].map(isPublic)).toEqual([true, true]);
  });

  test("keeps only the public addresses of a name, unless a private one is named too", async () => {
    const found = ["10.0.0.5", "93.184.215.14"].map((address) => ({ address, family: 4 }));
    const verdict = (allow, addresses) =>
      judge({ host: "wiki.test", port: 443 }, { rules: allow.map(readRule), resolve: async () => addresses });
    expect(await verdict(["wiki.test"], found)).toEqual({ addresses: [found[1]] });
    expect(await verdict(["wiki.test"], [found[0]])).toHaveProperty("refusal");
    expect(await verdict(["wiki.test", "10.0.0.5"], found)).toEqual({ addresses: found });
  });
});
