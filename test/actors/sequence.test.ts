import { describe, expect, test } from "vitest";
import { bySteps } from "../support/family.ts";
import { calls, manualStep, manualTool, start, until } from "../support/harness.ts";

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

describe("a task that the gate holds for a message", () => {
  /** `first` needs approval, `second` follows it, and both are tasks. The model is busy, and the router says nothing. */
  async function heldForMessage({ before, after }) {
    const first = manualTool("first", { sequence: "s", needsApproval: true });
    const second = manualTool("second", { sequence: "s" });
    const [busy, router] = [manualStep(), manualStep()];
    const started = await start({
      tools: [first, second],
      script: { turn: [calls("first", "second"), busy, "Stopped.", "Noted."], router: [router] },
    });
    const { agent, news } = started;
    const { id } = await agent.send("Go.");
    const { callId } = await news.next("approval");
    const all = { ...started, first, second, id, approve: () => agent.approve({ callId, approved: true }) };
    await agent.send(ALERT);
    await busy.asked;
    await before?.(all);
    const answer = agent.ask("No, not that!");
    await router.asked;
    await after?.(all);
    busy.answer("I see the alert.");
    await answer;
    return all;
  }

  test("never starts if the model reads the message before its verdict, and the model reads that too", async () => {
    const { second, news, transcript, id } = await heldForMessage({
      before: ({ approve, first }) => approve().then(() => first.started()),
      after({ first, news }) {
        first.runs[0].resolve("one");
        return news.next("tool", { name: "first", status: "ok" });
      },
    });
    expect(second.runs).toEqual([]);
    expect(transcript(2).at(-1).text).toMatch(/No, not that!.*second.*never started/s);
    expect((await news.settled(id)).status).toBe("answered");
  });

  test("loses its approval in that case", async () => {
    let approval;
    const { first, second } = await heldForMessage({
      after({ agent, approve }) {
        approval = approve().catch(({ message }) => message);
        return until(async () => (await agent.status()).calls.length === 0);
      },
    });
    expect(await approval).toMatch(/was closed/);
    expect([first.runs, second.runs]).toEqual([[], []]);
  });

  test("can still be approved afterwards, if nobody had decided", async () => {
    const { approve, first } = await heldForMessage({});
    await approve();
    expect((await first.started()).signal.aborted).toBe(false);
  });
});
