import { expect, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { bySteps } from "../support/family.ts";
import { call, calls, manualTool, start, until } from "../support/harness.ts";
import { inspect } from "./inspect.ts";

const alice = "assistant.alice";
const answer = async (response) => Object.values(await (await response).json())[0];

describeBuses("controls with no worker", (createBus) => {
  test("store the first decision on each call, and erase nothing", async () => {
    const [pay, mail] = ["pay", "mail"].map((name) => manualTool(name, { needsApproval: true }));
    const options = { bus: createBus(), script: bySteps(calls("pay", "mail")), tools: [pay, mail] };
    const first = await start(options);
    const { control, row, get } = await inspect(options.bus);
    await first.agent.send("Go.");
    await until(() => first.news.of("approval").length === 2);
    const [paying, mailing] = first.news.of("approval").map(({ callId }) => callId);
    await first.runtime.close();
    await row(alice, ({ unserved }) => unserved);

    const act = (fields) => answer(control({ agent: alice, ...fields }));
    const decide = (callId, approved) => act({ action: "approve", callId, approved });
    expect(await Promise.all([decide(paying, false), decide(paying, true), decide(mailing, true)])).toEqual([
      "no worker",
      "It was denied before, and the first decision stands.",
      "no worker",
    ]);
    expect(await decide("none", true)).toContain("not waiting for approval");
    for (const fields of [{ action: "reset" }, { action: "delete" }, { action: "rewind", before: "any" }])
      expect(await act(fields)).toContain("nothing was changed");
    expect((await get("unread", { agent: alice })).decisions).toHaveLength(2);

    await start(options);
    await mail.started();
    expect(pay.runs).toEqual([]);
  });

  test("a halt keeps a call from running that was approved meanwhile", async () => {
    const pay = manualTool("pay", { needsApproval: true });
    const options = { bus: createBus(), script: bySteps(call("pay")), tools: [pay] };
    const first = await start(options);
    const { control, row } = await inspect(options.bus);
    await first.agent.send("Go.");
    const { callId } = await first.news.next("approval");
    await first.runtime.close();
    await row(alice, ({ unserved }) => unserved);
    await control({ action: "approve", agent: alice, callId, approved: true });
    expect(await answer(control({ action: "halt", agent: alice }))).toBe("no worker");
    await start(options);
    await row(alice, ({ status }) => status === "halted");
    expect(pay.runs).toEqual([]);
  });
});

test("an action that cannot be done says why, and a read-only inspector refuses each", async () => {
  const { bus, agent } = await start({ script: ["Hi."] });
  await agent.ask("Hello.", { id: "hello" });
  const [{ control }, readOnly] = [await inspect(bus), await inspect(bus, { readOnly: true })];
  expect(await answer(control({ action: "resume", agent: alice }))).toBe("The agent is not parked.");
  expect(await answer(control({ action: "rewind", agent: alice, before: "other" }))).toContain("other");
  for (const fields of [
    { action: "resume" },
    { action: "reset" },
    { action: "delete" },
    { action: "rewind", before: "hello" },
  ])
    expect((await readOnly.control({ agent: alice, ...fields })).status).toBe(403);
  expect(await agent.history()).toHaveLength(2);
});
