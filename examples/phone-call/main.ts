// npm run example:phone. The runtime and the Twilio adapter are real. Twilio itself is a stand-in on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { createRuntime, memoryBus, modelFromEnv } from "safepoint";
import { twilioCarrier } from "safepoint/call";
import { type SimulatedCall, simulatedTwilio } from "safepoint/simulator";
import { BANK, defineAgents, mount } from "./agents.ts";
import { playBank } from "./bank.ts";
import { demoModel } from "./demo-model.ts";
import { readOptions, refuse } from "./options.ts";
import { Answers, PARTY_HELP, playParty, print, showCall } from "./terminal.ts";

const REQUEST = `My card is blocked. I am Alex Doe. Call my bank on ${BANK}, and have it unblocked.`;

const { cases, playsBank, usesRealModel, wordsPerMinute } = await readOptions().catch(refuse);
const model = usesRealModel ? await modelFromEnv().catch(refuse) : demoModel();

const twilio = await simulatedTwilio({ wordsPerMinute });
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const publicUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
const carrier = twilioCarrier({ ...twilio.account, publicUrl });
mount(carrier, server);
const runtime = await createRuntime({ agents: defineAgents(carrier, model), bus: memoryBus() });
const assistant = runtime.agent("assistant", "alex");

const terminal = createInterface({ input: process.stdin });
const lines = terminal[Symbol.asyncIterator]();
const answers = new Answers(playsBank ? "\nAnswer with /user." : "");

/** With no more input the user has left. A halt at the root hangs up. */
async function askUser(question: string): Promise<string> {
  const answer = await answers.ask(question);
  if (answer !== undefined) return answer.trim();
  print("The input has ended, so the assistant is halted.");
  await assistant.interrupt();
  return new Promise(() => {});
}

async function answerQuestion(id: string, question: string): Promise<void> {
  let text = "";
  while (!text) text = await askUser(question);
  await assistant.answer({ id, text }).catch((error: Error) => print(error.message));
}

async function takeTransfer(leg: SimulatedCall): Promise<void> {
  const picksUp = /^y/i.test(await askUser("Your phone rings. Pick up? (yes, no)"));
  if (!picksUp) return leg.refuse("no-answer");
  await leg.answer();
  if (leg.status !== "in-progress") return print("It has stopped ringing.");
  await askUser("You are talking with the bank, and the agent hears none of it. Enter hangs up.");
  await leg.hangUp();
}

async function takeCall(call: SimulatedCall): Promise<void> {
  showCall(call);
  await call.answer();
  if (playsBank) return playParty(call, lines, answers);
  void playBank(call, cases);
  for await (const line of lines) answers.add(line);
  answers.add(undefined);
}

async function takeCalls(): Promise<void> {
  // `nextCall` rejects when the stand-in closes.
  const call = await twilio.nextCall().catch(() => undefined);
  if (call) await Promise.all([call.parent ? takeTransfer(call) : takeCall(call), takeCalls()]);
}

print("No real call is made: the carrier is a stand-in.");
print(usesRealModel ? `Model: ${model.about?.name}.` : "The model is a script that looks for a few words.");
print(playsBank ? PARTY_HELP : "The bank is a script. You are the user, and any six digits do as a code.");
print(`\nUser: ${REQUEST}`);
void takeCalls();

const outputs = assistant.outputs();
await assistant.send(REQUEST);
const tasks = new Set<string>();
for await (const news of outputs) {
  if (news.type === "reply") print(`Assistant: ${news.text}`);
  if (news.type === "error") print(`Error: ${news.message}`);
  if (news.type === "outgoing" && news.message.state === "sent") {
    const { id, text, question } = news.message;
    if (question) void answerQuestion(id, text);
    else print(`Message: ${text}`);
  }
  if (news.type === "tool" && news.status === "background") tasks.add(news.callId);
  if (news.type === "tool" && ["ok", "error", "aborted"].includes(news.status)) tasks.delete(news.callId);
  if (news.type === "settled" && tasks.size === 0) break;
}

terminal.close();
await runtime.close();
await twilio.close();
server.close().closeAllConnections();
