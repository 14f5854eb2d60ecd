import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { createRuntime, defineAgent, embeddedBus, memoryBus, natsBus } from "safepoint";
import { scriptedModel } from "safepoint/simulator";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";
import { sharedBuild } from "../support/shared-build.ts";

const dir = mkdtempSync(join(tmpdir(), "safepoint-reload-"));
let nats;
beforeAll(async () => {
  if (hasNats) nats = await startNats();
});
afterEach(() => vi.unstubAllEnvs());
afterAll(async () => {
  await nats?.stop();
  rmSync(dir, { recursive: true, force: true });
});

/** What a module does each time that it is evaluated. Its agent replies with its instructions. */
async function evaluate(instructions, bus, options) {
  const model = scriptedModel((request) => request.instructions.split("\n")[0]);
  const lines = [];
  const logger = { error: (_, line) => lines.push(line), info: (_, line) => lines.push(line) };
  const agents = [defineAgent({ name: "echo", instructions, model })];
  const runtime = await createRuntime({ agents, bus, logger, ...options });
  onTestFinished(() => runtime.close());
  const ask = async (name = "a") => (await runtime.agent("echo", name).ask("Hi.")).text;
  return { ...runtime, ask, lines };
}

const places = {
  embeddedBus: (id) => () => embeddedBus({ dir: join(dir, id) }),
  "a memoryBus that is kept": () => {
    const bus = memoryBus();
    return () => bus;
  },
  ...(hasNats && { natsBus: (id) => () => natsBus({ servers: nats.url, namespace: id }) }),
};

describe.each(Object.entries(places))("on %s", (_, place) => {
  test("in development the newest definition answers, also through the older runtime", async () => {
    vi.stubEnv("NODE_ENV", "development");
    const bus = place("development");
    const old = await evaluate("Old.", bus());
    expect(await old.ask()).toBe("Old.");
    const [, newest] = await Promise.all([evaluate("Newer.", bus()), evaluate("Newest.", bus())]);
    expect(await Promise.all([newest.ask(), old.ask("b"), newest.ask("c")])).toEqual(
      Array(3).fill("Newest."),
    );
    await newest.close();
    await expect(old.ask()).rejects.toMatchObject({ code: "closed" });
    expect([...old.lines, ...newest.lines]).toEqual([]);
  });

  test("`replace: true` takes over anywhere, and closing the older runtime leaves the newer", async () => {
    const bus = place("replace");
    const old = await evaluate("Old.", bus());
    await old.ask();
    const newest = await evaluate("New.", bus(), { replace: true });
    expect(await newest.ask()).toBe("New.");
    await old.close();
    expect(await newest.ask()).toBe("New.");
  });
});

test("only the last eight replaced runtimes stay open", async () => {
  const bus = memoryBus();
  const all = [];
  for (let index = 0; index < 10; index++) all.push(await evaluate(`${index}`, bus, { replace: true }));
  await expect(all[0].ask()).rejects.toMatchObject({ code: "closed" });
  expect(await all[1].ask()).toBe("9");
});

test("a second runtime on a folder is otherwise refused, with the remedy", async () => {
  const bus = places.embeddedBus("locked");
  await evaluate("Old.", bus());
  const refusal = { code: "bus_locked", message: expect.stringContaining("replace: true") };
  await expect(evaluate("New.", bus())).rejects.toMatchObject(refusal);
});

test.skipIf(!hasNats)(`${NATS}, a second worker with other instructions runs too, and says so`, async () => {
  const bus = places.natsBus("workers");
  const first = await evaluate("Old.", bus());
  const same = await evaluate("Old.", bus());
  await same.close();
  const second = await evaluate("New.", bus());
  expect([same.lines, second.lines]).toEqual([[], [expect.stringContaining("replace: true")]]);
  await second.close();
  expect(await first.ask()).toBe("Old.");
});

test("in development, `replace: false` and another place each leave the first runtime alone", async () => {
  vi.stubEnv("NODE_ENV", "development");
  const bus = memoryBus();
  const first = await evaluate("First.", bus);
  await (await evaluate("Second.", bus, { replace: false })).close();
  await evaluate("Third.", memoryBus());
  expect(await first.ask()).toBe("First.");
});

test("in Next.js in production, pages and routes share a folder", async () => {
  vi.stubEnv("NEXT_RUNTIME", "nodejs");
  const bus = places.embeddedBus("shared");
  const [page, route] = await Promise.all([evaluate("Same.", bus()), evaluate("Same.", bus())]);
  await route.ask();
  expect(await page.list({ kind: "echo" })).toEqual([{ kind: "echo", name: "a" }]);
});

test.each([
  ["`next build`", "NEXT_PHASE", "phase-production-build"],
  ["a helper process of `next dev`", "IS_NEXT_WORKER", "true"],
])("%s opens no bus, and a use of the runtime names the remedy", async (_, name, value) => {
  vi.stubEnv(name, value);
  const bus = { connect: vi.fn() };
  await expect((await evaluate("", bus)).ask()).rejects.toThrow("force-dynamic");
  expect(bus.connect).not.toHaveBeenCalled();
});

test("a module that is imported again with a new query takes over, whatever NODE_ENV is", async () => {
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(await sharedBuild(), join(dir, "node_modules/safepoint"));
  writeFileSync(
    join(dir, "app.mjs"),
    `import { createRuntime, embeddedBus } from "safepoint";
     import { scriptedModel } from "safepoint/simulator";
     const model = scriptedModel(() => new URL(import.meta.url).search);
     const agents = [{ name: "echo", instructions: "", model }];
     export const runtime = await createRuntime({ agents, bus: embeddedBus({ dir: "twice" }) });`,
  );
  const code = `
    let runtime;
    for (const version of [1, 2]) {
      ({ runtime } = await import("./app.mjs?v=" + version));
      console.log((await runtime.agent("echo", "a").ask("Hi.")).text);
    }
    await runtime.close();`;
  const args = ["--input-type=module", "--eval", code];
  const printed = await promisify(execFile)(process.execPath, args, { cwd: dir, env: {} });
  expect(printed).toEqual({ stdout: "?v=1\n?v=2\n", stderr: "" });
});
