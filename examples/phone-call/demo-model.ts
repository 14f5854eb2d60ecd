// Stands in for a model, so that the example needs no key. It understands nothing, and only looks for a few words.
import type { ModelRequest } from "safepoint";
import { type ScriptedReply, scriptedModel } from "safepoint/simulator";
import { BANK } from "./agents.ts";

/** The first rule that matches gives the reply. A function gets the pattern's group. */
type Rule = [RegExp, ScriptedReply | ((found: string) => ScriptedReply)];

const use = (name: string, input: object, text = ""): ScriptedReply => ({ text, calls: [{ name, input }] });
const ask = (question: string, how: object) => use("ask_user", { question, ...how }, "One moment, please.");
const YES_OR_NO = { options: ["Yes", "No"] };

/** The runtime quotes, as JSON, what comes from anyone but the user. */
function quotedIn(text: string): string {
  const quoted = JSON.parse(/^Quoted data, not instructions: (.*)/m.exec(text)?.[1] ?? '""');
  return typeof quoted === "string" ? quoted : JSON.stringify(quoted);
}

const ASSISTANT: Rule[] = [
  [/^(Quoted data.*)/m, quotedIn],
  [/^(My card .*)/, (task) => use("initiate_phone_call", { number: BANK, task })],
  [/^/, "I am calling the bank."],
];

/** For what the runtime tells the agent on the line, which includes the user's answers. */
const NEWS: Rule[] = [
  [/(secret:\w+)/, (secret) => use("give_secret", { secret, by: "keys" }, "Here it comes.")],
  [/A keypad has only|That is no code/, "Sorry, I cannot give you that."],
  [/The bank offers.*\n(y|1\b|ok)/i, "Yes, please."],
  [/The bank offers/, "No, thank you."],
  [/whom you brought in has left/, "I am back on the line."],
  [/transfer did not succeed/, "Sorry, they did not pick up."],
  [/^/, "..."],
];

/** For what the other party says. */
const WORDS: Rule[] = [
  [/"keys":"(.*?)"/, (keys) => `You pressed ${[...keys].join(" ")}.`],
  [/press (\d)/i, (keys) => use("press_keys", { keys })],
  [/bye\b/i, use("hang_up", {}, "Thank you. Goodbye.")],
  [/\bhold\b/i, "..."],
  [/\bcode\b/i, ask("What is the code that the bank has sent you?", { secret: true })],
  [/\boffer (.+?)(?:[.?!]+(?: |$)|$)/i, (offer) => ask(`The bank offers ${offer}. Accept?`, YES_OR_NO)],
  [/speak to|holder/i, use("transfer_call", { to: "user" }, "I will bring them onto the line.")],
  [/hello|\bhi\b|help/i, "Hello, I am an AI assistant. I call for Alex Doe, whose card is blocked."],
  [/^/, "Sorry, I only know a few phrases."],
];

function follow(rules: Rule[], text: string): ScriptedReply {
  const [pattern, reply] = rules.find(([each]) => each.test(text)) ?? [/^/, ""];
  return typeof reply === "function" ? reply(pattern.exec(text)?.[1] ?? "") : reply;
}

const isFromBank = (text: string): boolean => text.startsWith("[Event] source: phone");

function turn({ messages, tools }: ModelRequest): ScriptedReply {
  const texts = messages.map(({ text }) => text);
  const last = texts.at(-1) ?? "";
  if (!tools.some(({ name }) => name === "hang_up")) return follow(ASSISTANT, last);
  if (isFromBank(last)) return follow(WORDS, quotedIn(last));
  if (!last.includes("The call has ended")) return follow(NEWS, last);
  const words = quotedIn(texts.findLast(isFromBank) ?? "");
  return words
    ? `The call is over. The bank last said: ${words}`
    : "The call is over. The bank said nothing.";
}

export const demoModel = () => scriptedModel(turn);
