import { defineTool, SafepointError } from "safepoint";
import { manualClock } from "safepoint/simulator";
import { describe, expect, test } from "vitest";
import { describeBuses } from "../support/buses.ts";
import { last } from "../support/family.ts";
import { call, manualStep, pass, start, until } from "../support/harness.ts";

const refuse = (message = "No.", code = "model_rejected") =>
  Promise.reject(new SafepointError(code, message));
const holds = ({ messages }, text) => JSON.stringify(messages).includes(text);
const tool = (name, run = () => "Done.") => defineTool({ name, description: "A tool.", readOnly: true, run });
const mail = (content) => ({ source: { type: "email", sender: "eve@example.com" }, content });
const errors = (news) => news.of("error").map(({ message }) => message);
const imagesIn = ({ messages }) => messages.flatMap(({ images = [] }) => images.map(({ url }) => url));
const link = (name) => ({ mediaType: "image/png", url: `https://example.com/${name}.png` });
/** A server whose words say nothing of the cause. */
const filter =
  (answer = () => "Ok.") =>
  (request) =>
    holds(request, "FLAGGED") ? refuse() : answer(request);

describeBuses("a refused mail", (createBus) => {
  test("fails alone, is known to the model and the user, and stays out after a restart", async () => {
    const options = { bus: createBus(), script: filter() };
    const first = await start(options);
    await first.agent.ask("Hello.");
    expect(await first.agent.ask({ ...mail("FLAGGED"), id: "bad" })).toEqual({
      status: "failed",
      text: "No.",
    });
    expect(await first.news.next("error")).toMatchObject({
      message: expect.stringMatching(/without event bad.*No\./),
    });
    await first.runtime.close();

    const { agent, turns, transcript } = await start(options);
    expect((await agent.ask("Hi.")).status).toBe("answered");
    expect(turns()).toHaveLength(1);
    expect(transcript()[2].text).toMatch(/source: email.*left out, because the model's server refuses/s);
  });
});

describe("refused text", () => {
  test("is found among the events of a batch, and the others are read and answered", async () => {
    const think = manualStep();
    const script = filter((request) => (last(request) === "Go." ? think(request) : "Ok."));
    const { agent, transcript, news } = await start({ script, router: false });
    await agent.send("Go.");
    await think.asked;
    const texts = Array.from({ length: 9 }, (_, index) => (index % 4 === 2 ? "FLAGGED" : `Mail ${index}.`));
    const asks = texts.map((text) => agent.ask(mail(text)));
    await until(async () => (await agent.status()).waiting.length === 9);
    think.answer("Ok.");
    const outcomes = await Promise.all(asks);
    expect(outcomes.map(({ status }) => status)).toEqual(
      texts.map((text) => (text === "FLAGGED" ? "failed" : "answered")),
    );
    await agent.ask("Next.");
    expect(texts.filter((text) => !holds({ messages: transcript() }, text))).toEqual(["FLAGGED", "FLAGGED"]);
    // The replies to the trials were shown to nobody.
    expect([news.of("reply").length, news.of("discarded")]).toEqual([3, []]);
  });

  test("in a tool's result is replaced by a note, and the turn goes on", async () => {
    const script = filter((request) => (last(request) === "Read." ? call("read") : last(request)));
    const { agent } = await start({ script, tools: [tool("read", () => "A FLAGGED page.")] });
    expect(await agent.ask("Read.")).toEqual({
      status: "answered",
      text: expect.stringMatching(/result is left out/),
    });
  });

  test("in a sender's name is left out too", async () => {
    const { agent } = await start({ script: filter() });
    await agent.ask({
      source: { type: "email", sender: "FLAGGED" },
      content: "Hi.",
      context: { subject: "FLAGGED" },
    });
    expect((await agent.ask("Hi.")).status).toBe("answered");
  });

  test("from the user fails at once, and no later message", async () => {
    const { agent, turns, transcript } = await start({ script: filter() });
    await agent.ask("Hello.");
    const statuses = [(await agent.ask("FLAGGED")).status, turns().length];
    for (const text of ["FLAGGED again", "Hi.", "Bye."]) statuses.push((await agent.ask(text)).status);
    expect(statuses).toEqual(["failed", 2, "failed", "answered", "answered"]);
    expect(transcript()[0].text).toBe("Hello.");
  });

  test("that the model wrote costs one turn", async () => {
    const { agent, transcript } = await start({
      script: filter((request) => (last(request) === "Say it." ? "FLAGGED" : "Ok.")),
    });
    const statuses = [];
    for (const text of ["Say it.", "One.", "Two.", "Three."]) statuses.push((await agent.ask(text)).status);
    expect(statuses).toEqual(["answered", "failed", "answered", "answered"]);
    expect(
      transcript()
        .map(({ text }) => text)
        .slice(0, 3),
    ).toEqual(["Say it.", expect.stringMatching(/left out/), "One."]);
  });

  test("behind a firewall's 403 costs one turn", async () => {
    const { agent } = await start({
      script: (request) => (holds(request, "DROP TABLE") ? refuse("403", "model_auth") : "Ok."),
    });
    expect((await agent.ask(mail("DROP TABLE"))).status).toBe("failed");
    expect((await agent.ask("Hi.")).status).toBe("answered");
  });

  test("does not stop the heartbeat for good", async () => {
    const clock = manualClock();
    const heartbeat = { every: "30m", content: "Anything?" };
    const script = { turn: filter(), heartbeat: filter(() => "HEARTBEAT_OK") };
    const { agent, model } = await start({ clock, heartbeat, script });
    await agent.ask("FLAGGED");
    await pass(clock, 61 * 60_000, 60_000);
    const beats = model.requests.filter(({ purpose }) => purpose === "heartbeat");
    expect(beats.map((request) => holds(request, "FLAGGED"))).toEqual([true, false]);
  });
});

describe("nothing is set aside", () => {
  test("for a refusal that does not come again", async () => {
    let count = 0;
    const { agent, transcript, news } = await start({ script: () => (++count === 1 ? refuse() : "Ok.") });
    expect((await agent.ask(mail("Harmless."))).status).toBe("answered");
    await agent.ask("Hi.");
    expect([transcript()[0].text, errors(news)]).toEqual([expect.stringContaining("Harmless."), []]);
  });

  test("if no change helps", async () => {
    let broken = true;
    const script = { turn: () => (broken ? refuse("Bad top_k.") : "Ok.") };
    const { agent, turns } = await start({ script, tools: [tool("look")] });
    for (const text of ["One.", "Two."])
      expect(await agent.ask(mail(text), { attachments: [link("a")] })).toEqual({
        status: "failed",
        text: "Bad top_k.",
      });
    expect(turns().length).toBeLessThan(10);
    broken = false;
    await agent.ask("Hi.");
    const request = turns().at(-1);
    expect([
      holds(request, "One."),
      holds(request, "Two."),
      imagesIn(request).length,
      request.tools[0].name,
    ]).toEqual([true, true, 2, "look"]);
  });

  test("if the search is interrupted", async () => {
    const trial = manualStep();
    const { agent, transcript } = await start({ script: [() => refuse(), trial, "Ok."] });
    await agent.send(mail("Harmless."));
    const { signal } = await trial.asked;
    await agent.ask("Instead.", { strategy: "cancel" });
    expect([signal.aborted, transcript()[0].text]).toEqual([true, expect.stringContaining("Harmless.")]);
  });

  test("for a server that takes no tools at all", async () => {
    const { agent } = await start({
      script: ({ tools }) => (tools.length > 0 ? refuse("No tools.") : "Ok."),
      tools: [tool("look")],
    });
    for (const _ of [1, 2]) expect(await agent.ask("Hi.")).toEqual({ status: "failed", text: "No tools." });
  });
});

describe("images", () => {
  test("whose link has lapsed go, and the others stay", async () => {
    let lapsed = false;
    const script = (request) => (lapsed && imagesIn(request).includes(link("b").url) ? refuse() : "Ok.");
    const { agent, turns, news } = await start({ script });
    for (const name of "abc") await agent.ask("Look.", { attachments: [link(name)] });
    lapsed = true;
    expect((await agent.ask("Hi.")).status).toBe("answered");
    await agent.ask("Bye.");
    expect(imagesIn(turns().at(-1))).toEqual([link("a").url, link("c").url]);
    expect([turns().at(-1).messages[2].text, errors(news)]).toEqual([
      expect.stringMatching(/^Look\..*not shown/s),
      [expect.stringContaining("an image")],
    ]);
  });

  test.each([
    ["model_rejected", "No."],
    ["model_overflow", "413"],
    ["model_failed", "Too many images."],
  ])("that are old give way to new ones, with no summary, at %s", async (code, message) => {
    let shots = 0;
    const shoot = tool("shoot", (_, { show }) =>
      show("Done.", [{ mediaType: "image/png", data: Buffer.from(`${++shots}`) }]),
    );
    const script = (request) => {
      if (imagesIn(request).length > 8) return refuse(message, code);
      return last(request) === "Look."
        ? call("shoot")
        : atob(imagesIn(request).at(-1)?.split(",")[1] ?? btoa("None."));
    };
    const { agent, model, news } = await start({ script, tools: [shoot] });
    for (let index = 1; index <= 20; index++)
      expect(await agent.ask("Look.")).toEqual({ status: "answered", text: `${index}` });
    // Half of them go at once, so the search is rare.
    expect(errors(news)).toHaveLength(3);
    model.assertDone();
  });

  test("that are too many for one message are cut down to what passes", async () => {
    const script = (request) =>
      imagesIn(request).length > 2 ? refuse() : imagesIn(request).join() || "None.";
    const { agent } = await start({ script });
    const { text } = await agent.ask("Look.", { attachments: [..."abcde"].map(link) });
    expect(text).toBe(`${link("d").url},${link("e").url}`);
  });
});

describe("a tool whose schema is refused", () => {
  const tools = [..."abcdefg"].map((letter) => tool(`tool_${letter}`));
  const names = (request) => request.tools.map(({ name }) => name);
  const picky = (words) => (request) => (names(request).includes("tool_c") ? refuse(words) : "Ok.");

  test.each(["Bad schema for tool_c.", "Bad request."])(
    "is set aside alone, and both are told: %s",
    async (words) => {
      const first = await start({ script: picky(words), tools });
      expect((await first.agent.ask("Hi.")).status).toBe("answered");
      expect(await first.news.next("error")).toMatchObject({
        message: expect.stringContaining("without the tool tool_c,"),
      });
      await first.runtime.close();

      const { agent, turns } = await start({ bus: first.bus, script: picky(words), tools });
      for (const _ of [1, 2]) await agent.ask("Again.");
      expect(turns()).toHaveLength(2);
      expect(names(turns()[1])).toEqual(
        [..."abdefg"]
          .map((letter) => `tool_${letter}`)
          .concat("list_tasks", "wait_tasks", "cancel_task", "hand_back", "unavailable_tools"),
      );
      expect(turns()[1].tools.at(-1).description).toContain("tool_c");
    },
  );

  test("is offered again after a day", async () => {
    const clock = manualClock();
    let answer = picky();
    const { agent, turns } = await start({ clock, script: (request) => answer(request), tools });
    await agent.ask("Hi.");
    answer = () => "Ok.";
    await pass(clock, 24 * 3_600_000);
    await agent.ask("Again.");
    expect(turns().at(-1).tools).toHaveLength(11);
    expect(names(turns().at(-1))).toContain("tool_c");
  });
});

test("provider data that the server no longer takes is dropped once, and the words stay", async () => {
  const native = (signature) => ({ origin: "test", fields: { signature } });
  let key = "old";
  const script = ({ messages }) =>
    messages.some((message) => message.native && message.native.fields.signature !== key)
      ? refuse("The encrypted content could not be verified.")
      : { text: "Ok.", native: native(key) };
  const { agent, turns, transcript } = await start({ script });
  await agent.ask("One.");
  key = "new";
  expect((await agent.ask("Two.")).status).toBe("answered");
  const count = turns().length;
  await agent.ask("Three.");
  expect(turns()).toHaveLength(count + 1);
  expect(
    transcript()
      .filter(({ role }) => role === "assistant")
      .map(({ text, native }) => [text, native]),
  ).toEqual([
    ["Ok.", undefined],
    ["Ok.", native("new")],
  ]);
});
