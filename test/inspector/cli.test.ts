import { expect, test } from "vitest";
import { useBuild } from "../cli/project.ts";
import { describeNats } from "../support/buses.ts";
import { until } from "../support/harness.ts";

const project = useBuild();

/** A client of the page that a command has printed the link of. */
async function pageOf(command) {
  const { url } = await until(() => command.json.find(({ type }) => type === "inspector"));
  const [base, token] = url.split("#token=");
  const request = (path, init) =>
    fetch(base + path, { ...init, headers: { authorization: `Bearer ${token}` } });
  const rows = async () => (await (await request("api/changes")).json()).rows;
  const send = (agent) =>
    request("api/control", {
      method: "POST",
      body: JSON.stringify({ action: "send", agent, text: "Hello." }),
    });
  return { request, rows, send };
}

test("serve --inspect shares its bus on disk with the page, whose files are in the build", async () => {
  const server = await project().serve("agent.ts --inspect --json");
  const { request, rows, send } = await pageOf(server);
  for (const file of ["", "main.js", "preact.js", "htm.js"]) expect((await request(file)).status).toBe(200);
  await send(`${server.json[0].kinds[0]}.alice`);
  await expect.poll(rows).toMatchObject([{ name: "alice", state: "idle" }]);
  expect(await server.kill("SIGTERM")).toMatchObject({ code: 0, stderr: "" });
});

test("demo --inspect runs a tree of agents until it is stopped", async () => {
  const demo = project().start("demo --inspect --json");
  const { rows } = await pageOf(demo);
  await until(async () => (await rows()).some(({ kind, parent }) => kind === "reader" && parent));
  expect(await demo.kill("SIGINT")).toMatchObject({ code: 0, stderr: "" });
});

test("inspect without NATS points to serve --inspect", async () => {
  expect(await project().run("inspect")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--inspect"),
  });
});

describeNats("inspect", ({ url }) => {
  test("shows another process's agents in its namespace alone, and can be read-only", async () => {
    const { serve, start, run } = project();
    const bus = `--nats ${url()} --namespace one --json`;
    const [kind] = (await serve(`agent.ts ${bus}`)).json[0].kinds;
    const [ours, other] = [start(`inspect ${bus} --read-only`), start(`inspect --nats ${url()} --json`)];
    await run(`send ${kind} alice --wait Hello. ${bus}`);
    const { rows, send } = await pageOf(ours);
    await expect.poll(rows).toMatchObject([{ name: "alice", state: "idle" }]);
    expect((await send(`${kind}.alice`)).status).toBe(403);
    const { request } = await pageOf(other);
    await expect
      .poll(async () => (await request("api/changes")).json())
      .toMatchObject({ listing: false, rows: [] });
    expect(await ours.kill("SIGTERM")).toMatchObject({ code: 0, stderr: "" });
  });
});
