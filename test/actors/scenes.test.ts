import { execFile } from "node:child_process";
import { promisify } from "node:util";
import OpenAI from "openai";
import { defineTool, natsBus, openaiModel } from "safepoint";
import { scriptedModel, strictServer } from "safepoint/simulator";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { describeBuses } from "../support/buses.ts";
import { call, deferred, manualTool, roles, start, until } from "../support/harness.ts";
import { hasNats, NATS, startNats } from "../support/nats-server.ts";

const last = ({ messages }) => messages.at(-1).text;
const started = { hear: { type: "tool", status: "started" } };
const settled = (id) => ({ hear: { type: "settled", id } });
const outcomes = (outputs) =>
  outputs.filter(({ type }) => type === "settled").map(({ id, status, text }) => [id, status, text]);

/** In each scene `steps` is the user's side. `heard` waits for an output, and lets the other side keep time. */
const SCENES = {
  "a preempted search still delivers its result, and the draft is finished": (heard) => {
    const search = manualTool("search_contacts", { readOnly: true });
    void heard("settled", { id: "weather" }).then(() => search.runs[0].resolve("bob@example.com"));
    return {
      tools: [search],
      turn: [
        call("search_contacts", { query: "Bob" }),
        "Sunny.",
        (request) => `Draft to ${/\w+@\w+\.com/.exec(last(request))}.`,
      ],
      router: ["preempt"],
      steps: [
        { lane: "input", body: { id: "draft", content: "Draft a mail to Bob." }, ...started },
        { lane: "input", body: { id: "weather", content: "First, the weather." }, ...settled("draft") },
      ],
      check(outputs, [, during, after]) {
        expect(outcomes(outputs)).toEqual([
          ["weather", "answered", "Sunny."],
          ["draft", "answered", "Draft to bob@example.com."],
        ]);
        expect(search.runs.map(({ signal }) => signal.aborted)).toEqual([false]);
        expect(roles(during)).toEqual(["user", "assistant", "tool", "user"]);
        expect(during[2].text).toMatch(/still running in the background.*Do not guess/);
        expect(roles(after.slice(4))).toEqual(["assistant", "user"]);
        expect(after[5].text).toContain(during[2].callId);
      },
    };
  },

  "two messages that arrive during a tool reach the model in one marked batch": (heard) => {
    const research = manualTool("research");
    void heard("verdict", { id: "page" }).then(() => research.runs[0].resolve("three facts"));
    return {
      tools: [research],
      turn: [call("research"), "<p>三つの事実</p>"],
      router: ["queue", "queue"],
      steps: [
        { lane: "input", body: { id: "report", content: "Write a report." }, ...started },
        { lane: "input", body: "Reply in Japanese" },
        { lane: "input", body: { id: "page", content: "make it a web page" }, ...settled("page") },
      ],
      check(outputs, turns) {
        expect(turns).toHaveLength(2);
        expect(turns[1].slice(2).map(({ text }) => text)).toEqual([
          "three facts",
          [
            "[Unprocessed Event 1/2] source: user\nReply in Japanese",
            "[Unprocessed Event 2/2] source: user\nmake it a web page",
            "[End of Events] 2 new events. Handle all of them, not only the last. Your earlier work goes on, unless they change it.",
          ].join("\n\n"),
        ]);
        expect(outcomes(outputs).map(([, ...outcome]) => outcome)).toEqual(
          Array(3).fill(["answered", "<p>三つの事実</p>"]),
        );
      },
    };
  },

  "a side question is answered during a long tool, and appears in the trajectory afterwards": (heard) => {
    const analyse = manualTool("analyse");
    const clock = defineTool({ name: "clock", description: "The time.", readOnly: true, run: () => "12:00" });
    void heard("settled", { id: "time" }).then(() => analyse.runs[0].resolve("sales rose"));
    return {
      tools: [analyse, clock],
      turn: [call("analyse"), call("clock"), (request) => `It is ${last(request)}.`, "Sales rose."],
      router: ["parallel"],
      steps: [
        { lane: "input", body: { id: "sales", content: "Analyse the sales." }, ...started },
        { lane: "input", body: { id: "time", content: "What time is it?" }, ...settled("sales") },
      ],
      check(outputs, [, side, , main], requests) {
        expect(outputs.filter(({ type }) => type === "reply")).toMatchObject([
          { text: "It is 12:00.", parallel: true },
          { text: "Sales rose.", parallel: false },
        ]);
        expect(requests[1].tools).toEqual(requests[0].tools);
        expect(side[2].text).toMatch(/No result yet/);
        expect(main[2].text).toBe("sales rose");
        expect(main[3].text).toMatch(/^\[Handled in Parallel\].*What time is it\?.*It is 12:00\./s);
      },
    };
  },

  "an objection that arrives while the model writes a call keeps the mail from being sent": (
    heard,
    state,
  ) => {
    const sendEmail = manualTool("send_email");
    return {
      tools: [sendEmail],
      // The call is finished after the message has arrived, and the verdict comes after the call.
      turn: [
        () => heard("input", { id: "no" }).then(() => call("send_email", { to: "Bob" })),
        "Not sent. To whom?",
      ],
      router: [() => state("tool-running").then(() => "preempt")],
      steps: [
        { lane: "input", body: { id: "mail", content: "Mail Bob." }, hear: { type: "input" } },
        { lane: "input", body: { id: "no", content: "No, not to Bob" }, ...settled("no") },
      ],
      check(outputs, [, after]) {
        expect(sendEmail.runs).toEqual([]);
        expect(outputs.filter(({ type }) => type === "tool")).toMatchObject([
          { name: "send_email", status: "skipped" },
        ]);
        expect(after.slice(2).map(({ text }) => text)).toEqual([
          expect.stringMatching(/never started/),
          "No, not to Bob",
        ]);
      },
    };
  },
};

/** An agent whose models are the real `openai` client, talking to the strict server. */
async function serve({ bus, tools, turn, router = [] }) {
  const models = { large: scriptedModel(turn), small: scriptedModel(router) };
  const server = await strictServer({ models });
  onTestFinished(() => server.close());
  const client = new OpenAI({ baseURL: server.baseURL, apiKey: server.apiKey });
  const [model, small] = ["large", "small"].map((name) => openaiModel({ client, model: name, retries: 0 }));
  const { agent, news } = await start({ bus, tools, model, router: small });
  const verify = () => {
    expect(server.rejections).toEqual([]);
    for (const each of Object.values(models)) each.assertDone();
    return models.large.requests;
  };
  return { agent, news, verify };
}

async function perform(write, bus, drive) {
  const stage = deferred();
  const heard = async (type, match) => (await stage.promise).news.next(type, match);
  const scene = write(heard, (state) => heard("state", { state }));
  const served = await serve({ bus, ...scene });
  stage.resolve(served);
  const outputs = await drive(scene.steps, served);
  const requests = served.verify();
  scene.check(
    outputs,
    requests.map(({ messages }) => messages),
    requests,
  );
}

describeBuses("through a handle", (bus) => {
  test.each(Object.entries(SCENES))("%s", (_, scene) =>
    perform(scene, bus(), async (steps, { agent, news }) => {
      for (const { body, hear } of steps) {
        await agent.send(body);
        if (hear) await news.next(hear.type, hear);
      }
      return news.all;
    }),
  );

  test("of three background jobs the slowest is cancelled, and never reports completion", async () => {
    const jobs = [];
    const tick = () => {
      for (const job of jobs.filter(({ context, done }) => done < 100 && !context.signal.aborted)) {
        job.done = Math.min(100, job.done + job.rate);
        job.context.progress(`${job.done}%`);
        if (job.done === 100) job.resolve(`job ${job.rate} is complete`);
      }
    };
    const runJob = defineTool({
      name: "run_job",
      description: "Runs a job.",
      input: z.object({ rate: z.number() }),
      background: true,
      run({ rate }, context) {
        const job = { rate, context, done: 0, ...deferred() };
        context.signal.addEventListener("abort", () => job.reject(context.signal.reason));
        return jobs[jobs.push(job) - 1].promise;
      },
    });
    let listed;
    const { agent, news, verify } = await serve({
      bus: bus(),
      tools: [runJob],
      turn: [
        { calls: [3, 2, 1].map((rate) => ({ name: "run_job", input: { rate } })) },
        "All three are running.",
        call("list_tasks"),
        (request) => {
          listed = JSON.parse(last(request));
          const [slowest] = listed
            .filter(({ state }) => state === "running")
            .sort((a, b) => Number.parseInt(a.progress, 10) - Number.parseInt(b.progress, 10));
          return call("cancel_task", { task: slowest.id });
        },
        "The first is done, and I cancelled the slowest.",
        "The second is done.",
      ],
    });

    expect(await agent.ask("Run three jobs.")).toEqual({
      status: "answered",
      text: "All three are running.",
    });
    while (jobs[0].done < 100) tick();
    await news.next("reply", { text: "The first is done, and I cancelled the slowest." });
    for (let more = 0; more < 100; more++) tick();
    await news.next("reply", { text: "The second is done." });

    expect(listed.map(({ state, progress }) => [state, progress])).toEqual([
      ["running", "68%"],
      ["running", "34%"],
      ["completed", undefined],
    ]);
    const { tasks } = await until(async () =>
      ((status) => status.state === "idle" && status)(await agent.status()),
    );
    const slowest = jobs[2].context.callId;
    expect(tasks.find(({ id }) => id === slowest).state).toBe("cancelled");
    const told = news.of("tool").filter(({ callId }) => callId === slowest);
    expect(told.map(({ status }) => status)).toEqual(["started", "background", "aborted", "error"]);
    const seen = JSON.stringify(verify().at(-1).messages);
    expect(seen.match(/job \d is complete/g)).toEqual(["job 3 is complete", "job 2 is complete"]);
  });
});

describe.skipIf(!hasNats)(
  `from a process that has only the nats client, ${NATS}`,
  { tags: "integration" },
  () => {
    test.each(Object.entries(SCENES))("%s", async (_, scene) => {
      const server = await startNats();
      onTestFinished(() => server.stop());
      await perform(scene, natsBus({ servers: server.url }), async (steps) => {
        const script = JSON.stringify({ servers: server.url, steps });
        const { stdout } = await promisify(execFile)(process.execPath, [
          "test/fixtures/plain-client.mjs",
          script,
        ]);
        return JSON.parse(stdout);
      });
    });
  },
);
