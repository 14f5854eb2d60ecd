// Whether a plain message from the user answers an open question.
import type { StoredContext } from "./context.ts";
import { type AgentEvent, isFromUser, type Route, textOf } from "./event.ts";
import type { OpenQuestion } from "./relay.ts";

/** A longer message names no option. */
const LONGEST_CHOICE = 500;

const WITHHELD =
  "(The runtime has withheld this message, since a question for a secret is open and it may hold the answer. " +
  "Ask the user to answer that question in the app, and to send anything else again afterwards.)";

/** The event without the user's words. */
export const withheld = (event: AgentEvent): AgentEvent => ({ ...event, content: WITHHELD });

export const openQuestions = ({ inquiries }: StoredContext): OpenQuestion[] =>
  inquiries.flatMap(({ question, forwarded }) => (question && !forwarded ? question : []));

/** Its words in lower case, with a space at each end, so that a search finds only whole words. */
const wordsOf = (text: string): string =>
  ` ${(
    text
      .normalize("NFKC")
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [text.trim()]
  ).join(" ")} `;

function namesOption(text: string, { options = [] }: OpenQuestion): boolean {
  if (text.length > LONGEST_CHOICE) return false;
  const words = wordsOf(text);
  return options.some((option, index) => words.includes(wordsOf(option)) || words === ` ${index + 1} `);
}

/**
 * The question that a queued event answers, or `withheld` if an event may hold a secret. Any other is an ordinary
 * event, as is a cancel, which closes the questions.
 */
export function answeredBy(
  event: AgentEvent,
  { strategy }: Route,
  context: StoredContext,
): OpenQuestion | "withheld" | undefined {
  if (context.inquiries.length === 0 || strategy === "cancel" || !isFromUser(event)) return undefined;
  const open = openQuestions(context);
  const text = textOf(event.content).trim();
  if (!text) return undefined;
  const asksBack = /[?？؟]$/.test(text);
  const named = asksBack ? [] : open.filter((each) => !each.secret && namesOption(text, each));
  if (open.some(({ secret }) => secret)) {
    const isOnlyOption = named[0]?.options?.some((option) => wordsOf(option) === wordsOf(text));
    const isPlainQuestion = asksBack && /\s/.test(text) && !/\p{N}/u.test(text);
    if (!isOnlyOption && !isPlainQuestion) return "withheld";
  }
  if (strategy !== "queue") return undefined;
  if (named.length === 1) return named[0];
  const [only] = open;
  // An event that wants data comes from a program.
  return open.length === 1 && !asksBack && !event.output && !only?.options?.length ? only : undefined;
}

/** The person's answer to a question, as the event that ends its task. */
export const answerOf = ({ id, text }: { id: string; text: string }): AgentEvent => ({
  id: `answer:${id}`,
  type: "user.input",
  source: { type: "user" },
  content: text,
  task: { id, status: "completed", answered: true },
});

/** A typed answer as the model reads it. The answer to a sub-agent stays a message, since it may say more than that. */
export const asAnswer = (event: AgentEvent, { id, text, agent }: OpenQuestion): AgentEvent =>
  agent
    ? {
        ...event,
        context: { ...event.context, alreadyGivenAsAnswerTo: { subAgent: agent.kind, question: text } },
      }
    : { ...event, task: { id, status: "completed", answered: true } };
