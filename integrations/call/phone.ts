import { z } from "zod";
import { defineTool, type Plugin, SafepointError, type Tool } from "../../actors/index.ts";
import { callOption, readRequest } from "../../base/validation.ts";
import { phoneNumberSchema } from "../transports/phone-number.ts";
import { type PhoneOptions, readSettings, type Settings } from "./options.ts";
import { phonePlugin } from "./plugin.ts";

/** What `createPhone` returns. */
export interface Phone {
  /**
   * `initiate_phone_call`, for the agent that wants a call made. That agent gets progress when the call is answered or
   * transferred, and the summary once the calling sub-agent's other tasks have ended.
   */
  readonly tool: Tool;
  /** For the kind of agent that talks on the call. */
  readonly plugin: Plugin<unknown>;
}

const dialTool = ({ kind, mayDial }: Settings): Tool =>
  defineTool({
    name: "initiate_phone_call",
    description:
      "Have a sub-agent make a phone call. It is a task: its progress, its questions and its summary arrive as events. " +
      "Use message_agent to tell it more during the call, and cancel_task to hang up.",
    input: z.object({
      number: z.string().describe("With its country code, as in +1 415 555 0100."),
      task: z
        .string()
        .min(1)
        .describe(
          "For whom it calls, what to achieve, and what it may agree to. It knows nothing else. Put no secret here.",
        ),
    }),
    background: true,
    idempotent: true,
    subagents: [kind],
    async run({ number, task }, { address, root, metadata, defer }) {
      const to = readRequest(phoneNumberSchema, number);
      if ((await callOption("mayDial", () => mayDial?.(to, { address, root, metadata }))) !== true)
        throw new SafepointError("invalid_request", `The application does not allow a call to ${to}.`);
      return defer({ agent: kind, task, context: { phoneCall: { to } } });
    },
  });

/**
 * Lets agents make and take phone calls. Each call is an agent of its own, which the carrier turns into speech.
 *
 * @example
 * const phone = createPhone({ carrier, mayDial: (number) => number.startsWith("+1800") });
 * const call = defineAgent({ name: "call", model: fast, plugins: [phone.plugin], messaging: {} });
 * const assistant = defineAgent({ name: "assistant", model, tools: [phone.tool] });
 */
export function createPhone(options: PhoneOptions): Phone {
  const settings = readSettings(options);
  return { tool: dialTool(settings), plugin: phonePlugin(settings) };
}
