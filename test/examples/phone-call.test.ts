import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../support/harness.ts";

function start(...args) {
  // Without --real-model, a model that the environment names is not used.
  const env = { OPENAI_MODEL: "unused", OPENAI_BASE_URL: "http://127.0.0.1:1" };
  const child = spawn(process.execPath, ["--import", "tsx", "examples/phone-call/main.ts", ...args], { env });
  onTestFinished(() => void child.kill());
  const closed = once(child, "close");
  let shown = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (shown += chunk));
  return {
    /** Types a line, and waits until this is shown. */
    async type(line, expected) {
      const from = shown.length;
      child.stdin.write(`${line}\n`);
      await until(() => shown.includes(expected, from));
    },
    async end(input = "") {
      child.stdin.end(input);
      const [code] = await closed;
      return { code, shown };
    },
  };
}

const FAST = ["--wpm", "12000"];

test("past a menu and a hold, a code is keyed in, an offer is confirmed, and the user joins the call", async () => {
  const { code, shown } = await start(...FAST).end("\n493 817\r\nYES\nyes\n\n");
  expect(shown).toContain("The model is a script");
  expect(shown).toMatch(/\[presses 2\]\n {2}Bank: Please hold.*\n {2}Bank: Hello/);
  expect(shown).toMatch(/What is the code.*\[presses 493817\].*Accept\?.*Yes, please.*Pick up.*I am back/s);
  expect(shown).toMatch(
    /Assistant: .*card is unblocked. A spare card is on its way. The payment is cleared.*\n$/,
  );
  expect(code).toBe(0);
});

test("the call goes on after a code that has no digits, a refused offer, and a user who does not pick up", async () => {
  const { code, shown } = await start("Three-Way", "offer", "code", ...FAST).end("no\nno\noops\n");
  expect(shown).toMatch(/Assistant: .*payment stays on hold. No spare card is ordered. .*stays blocked.*\n$/);
  expect(code).toBe(0);
});

test("the end of the input at a question hangs up", async () => {
  const { code, shown } = await start("offer", ...FAST).end();
  expect(shown).toMatch(/Accept\?.*The input has ended.*\[call completed\]/s);
  expect(shown).not.toMatch(/What is the code|Error/);
  expect(code).toBe(0);
});

test("a person who plays the bank interrupts, presses keys, answers as the user, and hangs up", async () => {
  const example = start("--play-bank", "--wpm", "300");
  await example.type("Hello?", "Agent: Hello,");
  await example.type("Your code?", "What is the code");
  await example.type("/user 493817", "[presses 493817]");
  await example.type("/keys x", "presses keys");
  await example.type("/KEYS 7 #", "You pressed 7");
  await example.type("/hangup", "Assistant: The call is over.");
  const { code, shown } = await example.end();
  expect(shown).toMatch(/Agent: Hello,.* \[interrupted\]\n {2}Bank: Your code\?/);
  expect(shown).not.toContain("whose card is blocked");
  expect(code).toBe(0);
});

test("an unknown case is refused with the usage", async () => {
  const { code, shown } = await start("loan").end();
  expect(shown).toMatch(/^There is no case "loan".\n\nUsage/);
  expect(code).toBe(2);
});
