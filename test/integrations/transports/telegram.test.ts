import { expect, it } from "vitest";
import { z } from "zod";
import { telegramTransport } from "../../../integrations/transports/telegram.ts";
import { failureOf, file, linked, links, sender, standIn } from "./stand-in.ts";

const button = z.strictObject({ text: z.string().min(1), url: z.url({ hostname: /\./ }) });
const messageSchema = z.strictObject({
  chat_id: z.literal("7"),
  text: z
    .string()
    .trim()
    .min(1)
    .max(4096)
    .refine((text) => text.isWellFormed()),
  link_preview_options: z.strictObject({ is_disabled: z.boolean() }).optional(),
  disable_notification: z.boolean().optional(),
  reply_markup: z.strictObject({ inline_keyboard: z.array(z.array(button)) }).optional(),
});
const refuse = (status: number, description: string, parameters?: object) =>
  Response.json({ ok: false, error_code: status, description, parameters }, { status });
const flood = () => refuse(429, "Too Many Requests", { retry_after: 12 });

/** The Bot API, with one bot and one chat. */
async function telegram() {
  const messages: z.infer<typeof messageSchema>[] = [];
  const documents: object[] = [];
  const server = await standIn(async (request) => {
    const [, bot, method] = new URL(request.url).pathname.split("/");
    if (bot !== "bot1:key") return refuse(401, "Unauthorized");
    if (method === "sendMessage" && request.headers.get("content-type") === "application/json") {
      const message = messageSchema.safeParse(await request.json());
      if (!message.success) return refuse(400, "Bad Request");
      messages.push(message.data);
    } else if (method === "sendDocument") {
      const form = await request.formData();
      const document = form.get("document");
      if (form.get("chat_id") !== "7" || typeof document === "string" || !document?.size)
        return refuse(400, "Bad Request");
      documents.push({ name: document.name, type: document.type, content: await document.text() });
    } else return refuse(404, "Not Found");
    return Response.json({ ok: true, result: { message_id: 1 } });
  });
  const send = sender(telegramTransport({ token: "1:key\n", baseUrl: server.url }), "7");
  return { ...server, messages, documents, send };
}

it("sends markup as text with no preview, and silently only at low urgency", async () => {
  const { send, messages } = await telegram();
  const text = "<b>a</b> [bank](https://example.com)";
  for (const urgency of ["low", "normal"] as const) expect(await send({ text, urgency })).toBe("sent");
  const common = { chat_id: "7", text, link_preview_options: { is_disabled: true } };
  expect(messages).toEqual([true, false].map((silent) => ({ ...common, disable_notification: silent })));
});

it("makes buttons of a card's links, and does without them if Telegram refuses one", async () => {
  const { send, messages } = await telegram();
  await send({ card: { title: "Trip", links: links(2) } });
  await send({ card: { title: "Trip", links: [{ label: "Wiki", url: "http://intranet/" }] } });
  const rows = links(2).map(({ label, url }) => [{ text: label, url }]);
  expect(messages.map(({ reply_markup }) => reply_markup?.inline_keyboard)).toEqual([rows, undefined]);
});

it("splits at 4,096 UTF-16 units, and rings once", async () => {
  const { send, messages } = await telegram();
  await send({ text: "😀".repeat(2049) });
  expect(messages).toMatchObject([
    { text: "😀".repeat(2048), disable_notification: false },
    { text: "😀", disable_notification: true },
  ]);
});

it("cuts a text that would flood the chat, and still names its files", async () => {
  const { send, messages } = await telegram();
  await send({ text: "x".repeat(100_000), attachments: [linked] });
  expect(messages).toHaveLength(4);
  expect(messages.at(-1)?.text).toContain(`x... (cut)\n\nFile: plan.pdf ${linked.url}`);
});

it("uploads a file, and names one that is too large or is refused", async () => {
  const { send, messages, documents } = await telegram();
  const large = { ...file("large.csv"), data: new Uint8Array(50_000_001) };
  await send({ attachments: [file("a\r\nb.csv"), large, file("empty.csv", "")] });
  expect(documents).toEqual([{ name: "a b.csv", type: "text/csv", content: "1,2" }]);
  expect(messages.map(({ text }) => text)).toEqual([
    "Hello\n\nFile not sent: large.csv",
    "File not sent: empty.csv",
  ]);
});

it("may be retried after flood control's wait, unless a part has gone", async () => {
  const { send, script, messages } = await telegram();
  script.push(flood, undefined, flood);
  const long = { text: "x".repeat(5000) };
  expect(await failureOf(send(long))).toMatchObject({ outcome: "retry", retryAfterMs: 12_000 });
  expect(await failureOf(send(long))).toMatchObject({ outcome: "unknown", retryAfterMs: undefined });
  expect(messages).toHaveLength(1);
});

it("gives the new id of a group that has moved", async () => {
  const { send, script } = await telegram();
  script.push(() => refuse(400, "Bad Request", { migrate_to_chat_id: -1009 }));
  expect(await failureOf(send())).toMatchObject({
    outcome: "refused",
    message: expect.stringContaining("-1009"),
  });
});
