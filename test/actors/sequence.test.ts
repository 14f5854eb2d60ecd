import { describe, expect, test } from "vitest";
import { bySteps } from "../support/family.ts";
import { calls, manualTool, start } from "../support/harness.ts";

const ALERT = { source: "monitor", content: "Disk full." };

async function inSequence(options = {}, more = []) {
  const first = manualTool("first", { sequence: "s", ...options });
  const second = manualTool("second", { sequence: "s" });
  const tools = [first, second, ...more];
  const script = bySteps(calls(...tools.map(({ name }) => name)));
  const started = await start({ tools, router: false, script });
  const { id } = await started.agent.send("Go.");
  return { ...started, first, second, tools, id };
}

describe("a call in a sequence", () => {
  test("starts when the one before it has ended, even in an error, and holds up no other tool", async () => {
    const other = manualTool("other", { sequence: "another" });
    const { first, second, news, id } = await inSequence({}, [other]);
    (await other.started()).resolve("done");
    await news.next("tool", { name: "other", status: "ok" });
    expect(second.runs).toEqual([]);
    first.runs[0].reject(new Error("No."));
    (await second.started()).resolve("done");
    expect((await news.settled(id)).status).toBe("answered");
  });

  test("starts once a background call before it has started", async () => {
    const { first, second } = await inSequence({ background: true });
    await second.started();
    expect(first.runs).toHaveLength(1);
  });

  test.each(["cancel", "preempt"])("never starts after a %s, and says so", async (strategy) => {
    const { agent, first, second, news } = await inSequence();
    await first.started();
    await agent.ask({ content: "Wait.", strategy });
    expect(await news.next("tool", { name: "second" })).toMatchObject({
      status: "skipped",
      text: expect.stringContaining("never started"),
    });
    expect(second.runs).toEqual([]);
  });

  test("waits out an approval as a task, across a restart, and its event settles after it", async () => {
    const { agent, runtime, bus, first, second, tools, news, id, transcript } = await inSequence({
      needsApproval: true,
    });
    const { callId } = await news.next("approval");
    await agent.ask(ALERT);
    expect(transcript()[3].text).toMatch(/has NOT run: it waits, as task \w+, for an earlier call/);
    await runtime.close();

    const next = await start({ bus, tools, script: ({ messages }) => messages.at(-1).text });
    await next.agent.approve({ callId, approved: true });
    expect(second.runs).toEqual([]);
    (await first.started()).resolve("one");
    (await second.started()).resolve("two");
    expect((await next.news.settled(id)).text).toContain("two");
  });

  test("is closed with the approval that it waits for, by the user's preempt", async () => {
    const { agent, second, news } = await inSequence({ needsApproval: true });
    await news.next("approval");
    await agent.ask(ALERT);
    await agent.ask({ content: "No, wait.", strategy: "preempt" });
    await news.next("tool", { name: "second", status: "skipped" });
    expect(second.runs).toEqual([]);
  });

  test("starts after a denial", async () => {
    const { agent, second, news } = await inSequence({ needsApproval: true });
    await agent.approve({ callId: (await news.next("approval")).callId, approved: false });
    expect((await second.started()).signal.aborted).toBe(false);
  });
});
