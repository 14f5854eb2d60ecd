// Runs the app in this folder in real Next.js. Its arguments, if any, pick the setups whose names hold them all.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, startNats } from "../support/nats-server.ts";

const here = import.meta.dirname;
const root = join(here, "../..");
// Outside the repository, so that none of its optional peers can be found.
const app = mkdtempSync(join(tmpdir(), "safepoint-next-"));

function install(): void {
  for (const name of ["app", "lib", "node_modules", "package.json"])
    cpSync(join(here, name), join(app, name), { recursive: true, verbatimSymlinks: true });
  const { packages } = JSON.parse(readFileSync(join(root, "package-lock.json"), "utf8"));
  for (const [path, { dev }] of Object.entries<{ dev?: boolean }>(packages))
    if (path && !dev && existsSync(join(root, path)) && !existsSync(join(app, path)))
      cpSync(join(root, path), join(app, path), { recursive: true });
  const installed = join(app, "node_modules/safepoint");
  cpSync(join(root, "package.json"), join(installed, "package.json"));
  const build = ["--import", "tsx", "scripts/build.ts", "--quick", "--into", installed];
  execFileSync(process.execPath, build, { cwd: root });
}

function next(args: string[], env: object) {
  const child = spawn(process.execPath, ["node_modules/next/dist/bin/next", ...args], {
    cwd: app,
    stdio: ["ignore", "inherit", "inherit"],
    env: {
      PATH: process.env.PATH,
      HOME: app,
      NEXT_TELEMETRY_DISABLED: "1",
      NEXT_IGNORE_INCORRECT_LOCKFILE: "1",
      NODE_OPTIONS: `--require ${join(here, "offline.cjs")}`,
      ...env,
    },
  });
  return { child, exit: once(child, "exit") };
}

/** Serves the app, and gives `use` a function that waits until both the route and the page reply with a text. */
async function serve(
  args: string[],
  env: object,
  use: (until: (text: string) => Promise<void>) => Promise<void>,
) {
  const port = await freePort();
  const { child, exit } = next([...args, "-H", "127.0.0.1", "-p", String(port)], env);
  async function replies(path: string, method: string, text: string): Promise<void> {
    for (let tries = 0; tries < 300; tries++, await sleep(200)) {
      const response = await fetch(`http://127.0.0.1:${port}${path}`, { method }).catch(() => undefined);
      assert.equal(response?.status ?? 200, 200);
      if ((await response?.text())?.includes(text)) return;
    }
    assert.fail(`${path} never replied with ${text}`);
  }
  try {
    await use(async (text) => {
      await replies("/api/ask", "POST", text);
      await replies("/", "GET", `<main>${text}</main>`);
      await replies("/api/ask", "POST", text);
    });
  } finally {
    child.kill();
    await exit;
  }
}

const instruct = (text: string): void =>
  writeFileSync(join(app, "lib/instructions.js"), `export const instructions = "${text}";\n`);

const SETUPS = [
  { bundler: "turbopack", bus: "embedded" },
  { bundler: "turbopack", bus: "nats" },
  { bundler: "turbopack", bus: "embedded", external: "external" },
  { bundler: "webpack", bus: "embedded" },
];

const nats = await startNats();
try {
  install();
  for (const setup of SETUPS) {
    const name = Object.values(setup).join(" ");
    if (!process.argv.slice(2).every((word) => name.includes(word))) continue;
    const config = {
      serverExternalPackages: setup.external ? ["safepoint"] : [],
      agentRules: false,
      experimental: { agentUpgrade: false },
    };
    writeFileSync(join(app, "next.config.js"), `export default ${JSON.stringify(config)};\n`);
    const env = setup.bus === "nats" ? { NATS_URL: nats.url } : {};
    rmSync(join(app, ".next"), { recursive: true, force: true });
    instruct("Old.");
    await serve(["dev", `--${setup.bundler}`], env, async (until) => {
      await until("Old.");
      instruct("New.");
      await until("New.");
    });
    assert.deepEqual(await next(["build", `--${setup.bundler}`], env).exit, [0, null]);
    await serve(["start"], env, (until) => until("New."));
    console.log(`Passed: ${name}`);
  }
} finally {
  await nats.stop();
  rmSync(app, { recursive: true, force: true });
}
