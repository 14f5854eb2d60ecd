import { z } from "zod";
import { defineTool, type ToolContext } from "../../actors/index.ts";
import { type Card, cardSchema, urgencySchema } from "../../base/inbox-item.ts";
import { readDuration } from "../../base/time/reading.ts";

const urgency = urgencySchema.describe(
  "urgent: it may wake them, and is repeated by other means until they read it.",
);

const attachments = z
  .array(
    z.object({
      name: z.string(),
      mediaType: z.string(),
      blob: z.string().describe("As in an attachment that you have seen."),
    }),
  )
  .optional();

const told = async (context: ToolContext, message: Parameters<ToolContext["tell"]>[0]): Promise<string> =>
  `Message ${await context.tell(message)} is in the user's inbox, and on its way to them.`;

const cardAsText = ({ title, body, fields = [], links = [] }: Card): string =>
  [
    title,
    body,
    ...fields.map(({ label, value }) => `${label}: ${value}`),
    ...links.map(({ label, url }) => `${label}: ${url}`),
  ]
    .filter(Boolean)
    .join("\n");

const replyToUser = defineTool({
  name: "reply_to_user",
  description:
    "Send the user a message. What you write outside these tools does not reach them when they are away.",
  input: z.object({ text: z.string(), attachments }),
  idempotent: true,
  run: (message, context) => told(context, message),
});

const sendCard = defineTool({
  name: "send_card",
  description: "Send the user a card: a title, with labelled fields and links.",
  input: cardSchema.extend({ urgency: urgency.default("normal"), attachments }),
  idempotent: true,
  run: ({ urgency, attachments, ...card }, context) =>
    told(context, { urgency, attachments, card, title: card.title.slice(0, 200), text: cardAsText(card) }),
});

const sendNotification = defineTool({
  name: "send_notification",
  description: "Tell the user of something that they have not asked about.",
  input: z.object({ title: z.string(), text: z.string(), urgency: urgency.default("normal"), attachments }),
  idempotent: true,
  run: (message, context) => told(context, message),
});

const askUser = defineTool({
  name: "ask_user",
  description: "Ask the user a question. It is a task, whose result is their answer.",
  input: z.object({
    question: z.string(),
    options: z.array(z.string()).max(10).optional(),
    secret: z
      .boolean()
      .default(false)
      .describe("For a code or a password. You get a reference to give to a tool, never the answer."),
    within: z.string().default("1 day").describe('How long to wait, as in "5 minutes".'),
    urgency: urgency.default("normal"),
  }),
  background: true,
  idempotent: true,
  async run({ question, options, secret, within, urgency }, context) {
    const timeoutMs = readDuration(within);
    // A reply by mail or chat would be stored, and read by the model.
    const warning = secret ? ["Answer in the app only. Do not reply to this message with it."] : [];
    const text = [question, ...(options ?? []).map((option) => `- ${option}`), ...warning].join("\n");
    await context.tell({ text, urgency, question: { secret, options } });
    return context.defer({ timeoutMs });
  },
  // Its delivery stops by itself once the task has ended.
  cancel() {},
});

export const MESSAGE_TOOLS = [replyToUser, sendCard, sendNotification, askUser] as const;
