import { createInspector } from "safepoint/inspector";
import { onTestFinished } from "vitest";
import { until } from "../support/harness.ts";

/** An inspector that closes with the test, and a client that asks it as the page does. */
export async function inspect(bus, options) {
  const logged = [];
  const inspector = await createInspector({
    bus,
    logger: { error: (_, text) => logged.push(text) },
    ...options,
  });
  onTestFinished(inspector.close);
  const headers = { authorization: `Bearer ${inspector.token}` };
  const request = (path, init) =>
    inspector.fetch(
      new Request(`http://localhost${path}`, { ...init, headers: { ...headers, ...init?.headers } }),
    );
  const get = async (path, query) => (await request(`/api/${path}?${new URLSearchParams(query)}`)).json();
  const rows = async () => Object.fromEntries((await get("changes")).rows.map((row) => [row.key, row]));
  return {
    inspector,
    logged,
    request,
    get,
    rows,
    row: (key, matches = (row) => row.state) =>
      until(async () => {
        const row = (await rows())[key];
        return row && matches(row) && row;
      }),
    view: (query) => get("agent", { agent: "assistant.alice", ...query }),
    control: (body, init) => request("/api/control", { method: "POST", body: JSON.stringify(body), ...init }),
  };
}
