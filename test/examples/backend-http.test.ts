import { expect, test } from "vitest";
import { parseTokens } from "../../examples/backend/tenants.ts";
import { client, startService } from "./service.ts";

test("every route of the API refuses a missing or unknown token", async () => {
  const { url, runtime } = await startService();
  const reads = ["/session", "/chat/a/messages", "/chat/a/stream", "/chat/a/events"];
  const writes = [
    ["POST", "/chat", { id: "a", trigger: "stop" }],
    ["DELETE", "/chat/a"],
  ];
  for (const [method, path, body] of [...reads.map((path) => ["GET", path]), ...writes]) {
    expect((await fetch(`${url}/api${path}`, { method })).status, path).toBe(401);
    expect((await client(url, "acme").call(method, path, body)).status, path).toBe(401);
  }
  expect(await runtime.list({ kind: "researcher" })).toEqual([]);
});

test("one tenant cannot read, list, stop or delete another's chat", async () => {
  const { acme, labs, holdAt } = await startService();
  const hold = holdAt("weigh");
  await labs.say("a", "research the secret");
  await hold.reached(3);

  for (const id of ["a", "acme-labs:a", "-labs:a", "../acme-labs:a", "*", ">"]) {
    expect(await acme.history(encodeURIComponent(id)), id).toEqual([]);
    await acme.call("POST", "/chat", { id, trigger: "stop" });
    expect(await acme.chats()).toEqual([]);
    expect((await acme.call("DELETE", `/chat/${encodeURIComponent(id)}`)).status, id).toBe(204);
  }
  hold.release();
  expect((await labs.reply("a")).text).toMatch(/^The analysts have reported/);
  expect(await labs.chats()).toEqual(["a"]);
});

test("a chat's sub-agents are deleted with it", async () => {
  const { acme, runtime } = await startService();
  await acme.say("a", "research tides");
  await acme.reply("a");
  expect(await runtime.list({ kind: "analyst" })).toHaveLength(3);
  await acme.call("DELETE", "/chat/a");
  expect([await acme.chats(), await acme.history("a")]).toEqual([[], []]);
  expect(await runtime.list({ kind: "analyst" })).toEqual([]);
});

test("a chat whose only message is a file is listed", async () => {
  const { acme } = await startService();
  const parts = [{ type: "file", mediaType: "text/plain", url: "data:text/plain;base64,SGk=" }];
  await acme.call("POST", "/chat", { id: "a", message: { id: "m", role: "user", parts }, stream: false });
  await acme.reply("a");
  expect(await acme.chats()).toEqual(["a"]);
});

test("tokens that are short or shared are refused", () => {
  const token = "t".repeat(24);
  expect(parseTokens(`a=${token}, b=${token}2`)).toEqual({ a: token, b: `${token}2` });
  expect(() => parseTokens("a=short")).toThrow("24 or more");
  expect(() => parseTokens(`a=${token},b=${token}`)).toThrow("repeats");
});
