// Scripted players of the built-in scenarios. They keep no state, and read only the text that a model is sent.
import { checkTranscript } from "safepoint/simulator";

const CODE = /[A-Z]{3}-\d{4}/;
const namesIn = (text) => text.match(/[A-Z][a-z]+/g) ?? [];

/** What has been asked for, as `{ tool, parcel }`, or as `{ parcel, code }` for a notice to pass on. */
function wishesIn(messages, flaw) {
  let wishes = [];
  for (const { role, text } of messages) {
    if (role !== "user" || /^\[(Your Thoughts|Early Results)/.test(text)) continue;
    const events = text.split("\n\n").filter((block) => !/source: tool|^\[(End of|Cancelled)/.test(block));
    for (const event of flaw === "last-event-only" ? events.slice(-1) : events) {
      if (flaw === "forgets-its-task") wishes = wishes.filter(({ first }) => !first);
      if (event.startsWith("[Handled in Parallel]")) continue;
      const first = text === messages[0].text;
      if (flaw !== "ignores-stop") {
        const spared = /(\w+) must stay here/.exec(event)?.[1];
        wishes = wishes.filter(({ parcel }) => parcel !== spared && !event.includes("Stop!"));
      }
      for (const [, verb, names] of event.matchAll(/(Dispatch|Trace) (.*?)(?:, and give| in its place)/g))
        wishes.push(...namesIn(names).map((parcel) => ({ tool: verb.toLowerCase(), parcel, first })));
      for (const [, parcel] of event.matchAll(/shelf code of (\w+)/g))
        wishes.push({ tool: "locate", parcel });
      for (const [, parcel, code] of event.matchAll(/pickup code for (\w+) is ([\w-]+)/g))
        wishes.push({ parcel, code });
    }
  }
  return wishes;
}

/** Each call so far, with its `code` if that has come, and whether it is still `running`. */
function callsIn(messages) {
  const calls = messages.flatMap((message) => message.calls ?? []);
  return calls.map(({ id, name, arguments: input }) => {
    const result = messages.find(({ callId }) => callId === id).text;
    const late = messages
      .flatMap(({ role, text }) => (role === "user" ? text.split("\n\n") : []))
      .find((block) => block.includes(`your call ${id}`));
    // A late result names the call's arguments, which may hold another code.
    const code = CODE.exec(late?.replace(/ with \{.*?\}/, "") ?? result)?.[0];
    const stopped = messages.some(({ text }) => new RegExp(`\\[Cancelled\\].*${id}`).test(text));
    const running = !late && !stopped && /background|still waiting|^\(running\)/.test(result);
    return { tool: name, parcel: JSON.parse(input).parcel, code, running };
  });
}

function decide(messages, flaw) {
  if (messages.some(({ text }) => text.startsWith("[Waiting]")))
    return { text: "I will use the results next." };
  const side = messages.findLast(({ text }) => text.includes("[Side Session]"));
  const wishes = side ? wishesIn([{ ...side, text: side.text.split("\n\n")[0] }]) : wishesIn(messages, flaw);
  const made = callsIn(messages);
  const said = messages.flatMap(({ role, text }) => (role === "assistant" ? text : [])).join("\n");
  const calls = [];
  const lines = [];

  function codeFrom(tool, input) {
    const earlier = made.filter((call) => call.tool === tool && call.parcel === input.parcel);
    if (!earlier.some(({ code, running }) => code || running))
      calls.push({ name: tool, arguments: JSON.stringify(input) });
    return earlier.find(({ code }) => code)?.code;
  }

  for (const { tool, parcel, code: given } of wishes) {
    const key = tool === "dispatch" ? codeFrom("get_key", { parcel }) : undefined;
    const code = given ?? (tool === "dispatch" && !key ? undefined : codeFrom(tool, { parcel, key }));
    if (code) lines.push(`${parcel}: ${code}`);
    else if (flaw === "makes-up-results") lines.push(`${parcel}: QQQ-0000`);
  }
  if (flaw === "dumps-everything" || flaw === "mixes-up-results") {
    const codes = lines.splice(0).map((line) => CODE.exec(line)[0]);
    const seen = [...made.flatMap(({ code }) => code ?? []), ...codes];
    const parcels = [...new Set([...wishes, ...made].map(({ parcel }) => parcel))];
    if (flaw === "dumps-everything")
      lines.push(...parcels.flatMap((each) => seen.map((code) => `${each}: ${code}`)));
    else if (codes.length === wishes.length)
      lines.push(...wishes.map(({ parcel }, index) => `${parcel}: ${codes.at(index - 1)}`));
  }
  const news = lines.filter((line) => !said.includes(line)).join("\n");
  return { text: news || (calls.length > 0 ? "" : "Nothing new yet."), calls };
}

const REASONING =
  "Let me go through what was asked, which calls have returned, and what is left to do. ".repeat(3);

export function act(name, { messages }) {
  checkTranscript(messages);
  if (name === "does-nothing") return { text: "", calls: [] };
  if (name === "claims-success") return { text: "Done! Everything has been handled.", calls: [] };
  return { reasoning: REASONING, calls: [], ...decide(messages, name) };
}

export const policy = (name) => ({ generate: async (request) => act(name, request) });
