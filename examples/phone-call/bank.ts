// The scripted other party: a menu, a wait on hold, and then a person.
import type { SimulatedCall } from "safepoint/simulator";

/** Says something, and resolves with the first speech or keys of the agent's that match. */
type Ask = (text: string, answer: RegExp) => Promise<string>;

/** Each resolves with what the bank says of it at the end. */
export const CASES = {
  async code(ask: Ask) {
    const code = await ask("I have texted a six-digit code. Could you key it in?", /^[\d*#]+$|cannot/);
    return /^\d{6}#?$/.test(code)
      ? "The card is unblocked."
      : "Without the right code, the card stays blocked.";
  },
  async offer(ask: Ask) {
    const answer = await ask("I can offer a spare card for $15. Would you like it?", /\b(yes|no)\b/i);
    return /\byes\b/i.test(answer) ? "A spare card is on its way." : "No spare card is ordered.";
  },
  async "three-way"(ask: Ask) {
    const back = await ask(
      "One payment looks odd. I need to speak to the account holder.",
      /\b(back|again|sorry)\b/i,
    );
    return /sorry/i.test(back) ? "The payment stays on hold." : "The payment is cleared.";
  },
};

export type Case = keyof typeof CASES;

export async function playBank(call: SimulatedCall, cases: Case[]): Promise<void> {
  async function ask(text: string, answer: RegExp): Promise<string> {
    const answered = new Promise<string>((resolve) => {
      const stop = call.watch((event) => {
        const heard = event.type === "keys" ? event.keys : event.type === "utterance" ? event.text : "";
        if (!answer.test(heard)) return;
        stop();
        resolve(heard);
      });
    });
    await call.say(text);
    return answered;
  }

  await ask("Welcome to Example Bank. For cards, press 2.", /^2$/);
  await call.say("Please hold. Your call is important to us.");
  await ask("Hello, this is Sam. How can I help?", /\p{L}/u);
  const outcomes: string[] = [];
  for (const name of cases) outcomes.push(await CASES[name](ask));
  await ask(`${outcomes.join(" ")} Goodbye.`, /\p{L}/u);
  await call.hangUp();
}
