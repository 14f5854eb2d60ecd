import { createHmac } from "node:crypto";
import { createWhatsAppAdapter } from "@chat-adapter/whatsapp";
import { expect, test } from "vitest";
import { call, manualTool, until } from "../../support/harness.ts";
import { standIn } from "../transports/stand-in.ts";
import { logger } from "./platforms.ts";
import { posted, worker } from "./rig.ts";

async function whatsapp() {
  const posts = [];
  const server = await standIn(async (request) => {
    const { to, text, interactive } = await request.json();
    posts.push({ to, text: text?.body ?? interactive.body.text, buttons: interactive?.action.buttons });
    return Response.json({ messages: [{ id: `out${posts.length}` }] });
  });
  let count = 0;
  const inbound = (fields) => () => {
    const messages = [{ from: "4311", id: `in${++count}`, timestamp: "1", ...fields }];
    const value = {
      metadata: { phone_number_id: "7" },
      contacts: [{ wa_id: "4311", profile: { name: "Ann" } }],
      messages,
    };
    const body = JSON.stringify({ entry: [{ changes: [{ field: "messages", value }] }] });
    const headers = {
      "x-hub-signature-256": `sha256=${createHmac("sha256", "secret").update(body).digest("hex")}`,
    };
    return new Request("http://127.0.0.1/whatsapp", { method: "POST", headers, body });
  };
  const keys = { accessToken: "token", appSecret: "secret", phoneNumberId: "7", verifyToken: "verify" };
  return {
    posts,
    server,
    idOf: () => "whatsapp:4311",
    directThread: () => "whatsapp:7:4311",
    groupThread: "none",
    adapter: () => createWhatsAppAdapter({ ...keys, apiUrl: server.url, logger }),
    message: (_, body) => inbound({ type: "text", text: { body } }),
    press: ({ reply }) =>
      inbound({ type: "interactive", interactive: { type: "button_reply", button_reply: reply } }),
  };
}

test("WhatsApp, which has no edits and three buttons, gets an outcome as a message, and four options as text", async () => {
  const app = await whatsapp();
  const tool = manualTool("refund", { needsApproval: true });
  const script = [
    call("refund"),
    call("ask_user", { question: "Which?", options: ["A", "B", "C", "D"] }),
    "Asked.",
  ];
  const { say, press, news } = await worker(app, { script, tools: [tool], messaging: {} });
  await say("ann", "Refund.");
  const [approve] = await until(() => app.posts[1]?.buttons);
  await press(approve);
  (await tool.started()).resolve("ok");
  expect((await posted(app, 5)).slice(1)).toEqual([
    "Approve refund?",
    "refund: approved by Ann.",
    expect.stringMatching(/^Which\?.*A.*D$/s),
    "Asked.",
  ]);
  expect([new Set(app.posts.map(({ to }) => to)), news.of("error")]).toEqual([new Set(["4311"]), []]);
});

test("a status of 400 is a refusal, and Meta's check of the URL is answered", async () => {
  const app = await whatsapp();
  const { say, news, chat } = await worker(app, { script: ["Hello."] });
  app.server.script.push(() =>
    Response.json({ error: { code: 131_047, message: "Too late" } }, { status: 400 }),
  );
  await say("ann", "Hi");
  expect((await news.next("error")).message).toMatch(/has failed.*Too late/);
  const check = "http://127.0.0.1/whatsapp?hub.mode=subscribe&hub.verify_token=verify&hub.challenge=42";
  expect(await (await chat.fetch(new Request(check))).text()).toBe("42");
});
