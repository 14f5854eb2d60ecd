// The tools of the agent that is on the line.

import { z } from "zod";
import { defineTool, SafepointError, type Tool, type ToolContext } from "../../actors/index.ts";
import { readOptions } from "../../base/validation.ts";
import { isSpeakable } from "../../machines/call/words.ts";
import { phoneNumberSchema } from "../transports/phone-number.ts";
import { announce, type CallAgent, callOf, updateCall } from "./call-record.ts";
import type { ActionType } from "./protocol.ts";
import { seal } from "./seal.ts";
import { ACTION_FAILURES } from "./wording.ts";

const KEYS = /^[\d*#w]{1,100}$/;
const LONGEST_SECRET = 200;

const refuse = (problem: string): never => {
  throw new SafepointError("invalid_request", problem);
};

/** Keys as people write them, as in "493 817" or "4111-1111". It never repeats them, since they may be a secret. */
function readKeys(typed: string): string {
  const keys = typed
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s\p{Pd}.,()/]/gu, "");
  return KEYS.test(keys) ? keys : refuse("A keypad has only 0 to 9, * and #, and takes 100 keys at a time.");
}

/** Has the line do something after the speech before it, and waits for that. */
async function act(agent: CallAgent, { callId: id, signal }: ToolContext, type: ActionType, text = "") {
  const { line, actions } = callOf(agent) ?? {};
  if (!line) return refuse("No call is on the line.");
  updateCall(agent, { actions: { ...actions, [id]: "pending" } });
  const data = { id, type, session: line.session, sealed: seal(text, line.publicKey) };
  announce(agent, { name: "action", data });
  const hasEnded = (): boolean => callOf(agent)?.actions[id] !== "pending";
  await agent.until(hasEnded, signal);
  if (!hasEnded()) {
    // Only the line knows whether it is too late to stop.
    announce(agent, { name: "withdrawn", data: { id } });
    await agent.until(hasEnded);
  }
  const { [id]: end = "unknown", ...others } = callOf(agent)?.actions ?? {};
  updateCall(agent, { actions: others });
  return end === "done" ? "Done." : refuse(ACTION_FAILURES[end === "dropped" ? end : "unknown"]);
}

/** Each gets its `run` for one agent. Making a tool's spec costs too much to do for every model call. */
const spec = <Input extends z.ZodObject>(name: string, description: string, input: Input) =>
  defineTool({ name, description, input, run() {} });

const pressKeys = spec(
  "press_keys",
  "Press keys on the phone's keypad, as for a menu.",
  z.object({ keys: z.string().describe("Digits, * and #. A w waits for half a second.") }),
);
const giveSecret = spec(
  "give_secret",
  "Say a secret code on the call, or key it in. You never see it.",
  z.object({
    secret: z.string().describe("The reference that you got for it, as in secret:Ab3dE5gH7."),
    by: z.enum(["voice", "keys"]),
  }),
);
const hangUp = spec("hang_up", "End the call, once all that you have written has been spoken.", z.object({}));
const transferCall = spec(
  "transfer_call",
  "Bring a person onto the line in your place. You come back if they do not answer, or when they leave.",
  z.object({ to: z.string().describe("One of the names in your instructions.") }),
);

function numberOf(targets: Record<string, string>, name: string): string {
  const [, number] =
    Object.entries(targets).find(([each]) => each.toLowerCase() === name.trim().toLowerCase()) ?? [];
  if (number === undefined) return refuse(`You can transfer only to: ${Object.keys(targets).join(", ")}.`);
  return readOptions("transferTo", phoneNumberSchema, number);
}

export function lineTools(agent: CallAgent, targets: Record<string, string>): Tool[] {
  const press: typeof pressKeys = {
    ...pressKeys,
    run: ({ keys }, context) => act(agent, context, "keys", readKeys(keys)),
  };
  const give: typeof giveSecret = {
    ...giveSecret,
    run({ secret, by }, context) {
      const value = context.reveal(secret).trim();
      if (value.length > LONGEST_SECRET || !isSpeakable(value))
        refuse("That is no code that can be given on a call.");
      return by === "keys"
        ? act(agent, context, "secret keys", readKeys(value))
        : act(agent, context, "secret", value);
    },
  };
  const end: typeof hangUp = { ...hangUp, run: (_, context) => act(agent, context, "hang-up") };
  const transfer: typeof transferCall = {
    ...transferCall,
    run: ({ to }, context) => act(agent, context, "transfer", numberOf(targets, to)),
  };
  return [press, give, end, ...(Object.keys(targets).length > 0 ? [transfer] : [])];
}
