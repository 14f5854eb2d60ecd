// Shows the call as it is heard, and reads what is typed.
import type { SimulatedCall } from "safepoint/simulator";

let speaker: string | undefined;

function endLine(): void {
  if (speaker) process.stdout.write("\n");
  speaker = undefined;
}

export function print(text: string): void {
  endLine();
  console.log(text);
}

function printWord(who: string, word: string): void {
  if (speaker !== who) endLine();
  process.stdout.write(speaker ? ` ${word}` : `  ${who}: ${word}`);
  speaker = who;
}

export function showCall(call: SimulatedCall): void {
  call.watch((event) => {
    if (event.type === "word") printWord("Agent", event.word);
    if (event.type === "utterance" && event.interrupted) printWord("Agent", "[interrupted]");
    if (event.type === "utterance") endLine();
    if (event.type === "keys") print(`  Agent: [presses ${event.keys}]`);
    if (event.type === "status") print(`  [call ${event.status}]`);
    if (event.type !== "sent" || event.frame.type !== "prompt") return;
    if (event.frame.last) endLine();
    else printWord("Bank", String(event.frame.voicePrompt).replace(/.*\s/, ""));
  });
}

/** The user's answers. One that is typed early waits for its question. */
export class Answers {
  readonly #early: (string | undefined)[] = [];
  readonly #hint: string;
  #waiting: ((line: string | undefined) => void) | undefined;

  constructor(hint: string) {
    this.#hint = hint;
  }

  /** `undefined` is the end of the input. */
  add(line: string | undefined): void {
    if (this.#waiting) this.#waiting(line);
    else this.#early.push(line);
    this.#waiting = undefined;
  }

  /** A new question takes the place of one that is still open. */
  ask(question: string): Promise<string | undefined> {
    print(`? ${question}${this.#hint}`.replaceAll("\n", "\n  "));
    return new Promise((resolve) => {
      if (this.#early.length > 0) resolve(this.#early.shift());
      else this.#waiting = resolve;
    });
  }
}

export const PARTY_HELP = `You are the bank. A line is spoken, and interrupts the agent. An empty line is a noise.
  /keys 12#  presses keys    /hangup  hangs up    /user TEXT  answers a question to the user`;

export async function playParty(call: SimulatedCall, lines: AsyncIterable<string>, answers: Answers) {
  let spoken = Promise.resolve();
  for await (const line of lines) {
    const [, name, text = ""] = /^(\/\S*)?\s*(.*)/.exec(line.trim()) ?? [];
    const command = name?.toLowerCase();
    const keys = text.replace(/\s/g, "");
    if (command === "/hangup") break;
    if (command === "/user") answers.add(text);
    else if (command === "/keys" && /^[\d*#]+$/.test(keys)) call.press(keys);
    else if (command) print(PARTY_HELP);
    else if (text) spoken = call.say(text);
    else call.noise();
  }
  await spoken;
  await call.hangUp();
}
