import { ok as check } from "node:assert";
import { z } from "zod";
import type { ModelRequest } from "../../actors/model.ts";
import { defineTool, type Tool } from "../../actors/tools/tool.ts";
import { type ScriptedReply, scriptedModel } from "../../simulator/scripted-model.ts";
import { clock } from "./clock.ts";
import { beat, type Scene, type Stage } from "./stage.ts";

const call = (name: string, input?: object): ScriptedReply => ({ calls: [{ name, input }] });

/** The newest message in this role that the model was given. */
const last = (role: "user" | "tool", { messages }: ModelRequest): string =>
  messages.findLast((message) => message.role === role)?.text ?? "";

/**
 * A model call does not wait for the journal, so without a pause it would be printed before the outputs that led to
 * it.
 */
async function showPrompt(stage: Stage, request: ModelRequest): Promise<void> {
  await beat();
  stage.note("prompt", last("user", request).replaceAll("\n\n", "\n"));
}

const lookUp = (name: string, run: () => unknown): Tool =>
  defineTool({ name, description: name, input: z.looseObject({}), readOnly: true, run });

const preempt: Scene = {
  title: "An urgent question preempts a search",
  claim: "the weather was answered first, and the late result still finished the draft.",
  setUp(stage) {
    const address = "bob@example.com";
    const search = lookUp("search_contacts", async () => {
      await stage.after({ type: "settled", id: "weather" });
      return `Bob Stone <${address}>`;
    });
    const model = scriptedModel({
      router: ["preempt"],
      turn: [
        call("search_contacts", { query: "Bob" }),
        call("get_weather", { day: "tomorrow" }),
        (request) => `Tomorrow will be ${last("tool", request)}.`,
        async (request) => {
          await showPrompt(stage, request);
          return `Here is the draft. To: ${/<(.+)>/.exec(last("user", request))?.[1]}. "Lunch on Friday?"`;
        },
      ],
    });
    return {
      model,
      tools: [search, lookUp("get_weather", () => "sunny, 21 °C")],
      async play(agent) {
        const draft = agent.ask("Draft a mail to Bob about lunch on Friday.", { id: "draft" });
        const weather = stage
          .after({ type: "tool", status: "started" })
          .then(() => agent.ask("First, what is the weather tomorrow?", { id: "weather" }));
        const [drafted, forecast] = await Promise.all([draft, weather]);
        await stage.after({ type: "settled", id: "draft" });

        const found = { type: "tool", name: "search_contacts", status: "ok" } as const;
        check(forecast.text.includes("sunny"), "The weather was not answered.");
        check(
          stage.saw({ type: "settled", id: "weather" }, found),
          "The search did not outlast the question.",
        );
        check(drafted.text.includes(address), "The draft does not use the late result.");
      },
    };
  },
};

const batch: Scene = {
  title: "Two additions wait for a safe point",
  claim: "both additions reached the model in one marked batch, with the tool's result.",
  setUp(stage) {
    const sales = lookUp("fetch_sales", async () => {
      await stage.after({ type: "verdict", id: "page" });
      return "1,204";
    });
    const model = scriptedModel({
      router: ["queue", "queue"],
      turn: [
        call("fetch_sales", { month: "May" }),
        async (request) => {
          await showPrompt(stage, request);
          const [units, wishes] = [last("tool", request), last("user", request)];
          const text = wishes.includes("Japanese") ? `5月の販売数は${units}個です。` : `May: ${units} units.`;
          return wishes.includes("web page") ? `<html><body><p>${text}</p></body></html>` : text;
        },
      ],
    });
    return {
      model,
      tools: [sales],
      async play(agent) {
        await agent.send("How many units did we sell in May?", { id: "sales" });
        await stage.after({ type: "tool", status: "started" });
        await agent.send("Reply in Japanese.", { id: "japanese" });
        await stage.after({ type: "verdict", id: "japanese" });
        const { text } = await agent.ask("Make it a web page.", { id: "page" });
        await stage.after({ type: "settled", id: "page" });

        const [result, events] = model.requests.at(-1)?.messages.slice(-2) ?? [];
        const marked = /\[Unprocessed Event 1\/2\].*Japanese.*\[Unprocessed Event 2\/2\].*web page/s;
        check(marked.test(events?.text ?? ""), "The additions were not in one marked batch.");
        check(result?.text === "1,204", "The batch did not come with the tool's result.");
        check(/<html>.*販売数は1,204/.test(text), "The reply does not follow both additions.");
      },
    };
  },
};

const parallel: Scene = {
  title: "A side question is answered during a long tool",
  claim: "the time was told while the tool ran, and the main trajectory has that exchange.",
  setUp(stage) {
    const report = lookUp("build_report", async () => {
      await stage.after({ type: "settled", id: "time" });
      return "report.pdf, 12 pages";
    });
    const model = scriptedModel({
      router: ["parallel"],
      side: [call("clock"), (request) => `It is ${/\d\d:\d\d/.exec(last("tool", request))?.[0]}.`],
      turn: [
        call("build_report"),
        async (request) => {
          await showPrompt(stage, request);
          return `The report is ready: ${last("tool", request)}.`;
        },
      ],
    });
    return {
      model,
      tools: [report, clock],
      async play(agent) {
        await agent.send("Build the annual report.", { id: "report" });
        await stage.after({ type: "tool", status: "started" });
        const { text } = await agent.ask("What time is it?", { id: "time" });
        await stage.after({ type: "settled", id: "report" });

        const built = { type: "tool", name: "build_report", status: "ok" } as const;
        const record = model.requests.at(-1)?.messages.at(-1)?.text ?? "";
        check(/\d\d:\d\d/.test(text), "The time was not told.");
        check(stage.saw({ type: "reply", parallel: true }, built), "The answer did not come in parallel.");
        check(record.startsWith("[Handled in Parallel]") && record.includes(text), "It was not recorded.");
      },
    };
  },
};

const gate: Scene = {
  title: "A correction beats a call that the model has already made",
  claim: "the gate held send_email until the router's verdict, and the mail was never sent.",
  setUp(stage) {
    const outbox: string[] = [];
    const sendEmail = defineTool({
      name: "send_email",
      description: "Send a mail.",
      input: z.object({ to: z.string() }),
      run: ({ to }) => `Sent as mail ${outbox.push(to)}.`,
    });
    let giveVerdict = (): void => {};
    const mayJudge = new Promise<void>((resolve) => (giveVerdict = resolve));
    const model = scriptedModel({
      router: [() => mayJudge.then(() => "preempt")],
      turn: [
        async ({ onText }) => {
          const text = "Sending the figures to Bob.";
          onText(text);
          await stage.after({ type: "input", id: "correction" });
          return { text, calls: [{ name: "send_email", input: { to: "bob@example.com" } }] };
        },
        (request) =>
          last("tool", request).includes("never started")
            ? "Nothing was sent. Who should get the figures?"
            : "Sorry, the mail has already gone.",
      ],
    });
    return {
      model,
      tools: [sendEmail],
      async play(agent) {
        await agent.send("Mail the salary figures to Bob.", { id: "mail" });
        await stage.after({ type: "text" });
        await agent.send("No, not to Bob!", { id: "correction" });
        await stage.after({ type: "state", state: "tool-running" });
        const held = (await agent.status()).calls.find(({ started }) => !started);
        if (held) stage.note("gate", `${held.name} is held: the router has not judged the new message yet`);
        await beat();
        giveVerdict();
        await stage.after({ type: "settled", id: "correction" });

        const called = { type: "state", state: "tool-running" } as const;
        check(outbox.length === 0, `The mail was sent to ${outbox}.`);
        check(held?.name === sendEmail.name, "The gate did not hold the call.");
        check(stage.saw(called, { type: "verdict" }), "The verdict came before the call.");
      },
    };
  },
};

export const SCENES: readonly Scene[] = [preempt, batch, parallel, gate];
