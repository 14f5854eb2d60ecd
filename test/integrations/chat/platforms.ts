// Stand-ins for Slack and Telegram, which refuse what those would, and one face for both.

import { createHmac } from "node:crypto";
import { get } from "node:http";
import { createSlackAdapter } from "@chat-adapter/slack";
import { createTelegramAdapter } from "@chat-adapter/telegram";
import { expect, onTestFinished } from "vitest";
import { standIn } from "../transports/stand-in.ts";

const PEOPLE = { ann: 11, bob: 12, eve: 13, robot: 14 };
const SECRET = "webhook-secret";
export const logger = { child: () => logger, debug() {}, info() {}, warn() {}, error() {} };

/** It keeps no connection open, so that once it has closed, a request is refused and not cut off. */
const serve = (service) =>
  standIn(async (request) => {
    const answer = await service(request);
    answer.headers?.set("connection", "close");
    return answer;
  });

/** `faults` answer the next posts in the platform's place. One that gives nothing lets its post through. */
function platform() {
  const refusals = [];
  onTestFinished(() => expect(refusals).toEqual([]));
  return { secret: SECRET, posts: [], notices: [], faults: [], typing: [], refusals };
}

export async function slack() {
  const app = platform();
  const token = "xoxb-123456-slacksecret";
  const ok = (body = {}) => Response.json({ ok: true, ...body });
  const refuse = (error) => {
    app.refusals.push(error);
    return Response.json({ ok: false, error });
  };
  const uploads = new Map();
  let count = 0;
  const nextTs = () => `1700000000.${String(++count).padStart(6, "0")}`;

  function read({ text, markdown_text: markdown, blocks: json = "[]" }) {
    const blocks = JSON.parse(json);
    const buttons = blocks.flatMap(({ elements = [] }) => elements);
    if (markdown && (text || blocks.length > 0)) return "markdown_text_conflict";
    if (!text && !markdown) return "no_text";
    if (markdown?.length > 12_000) return "msg_too_long";
    const isBad = buttons.some((button) => button.text.text.length > 75 || !button.text.text);
    if (isBad || blocks.some((block) => block.text?.text.length > 3000)) return "invalid_blocks";
    return {
      text: markdown ?? text,
      buttons: Object.fromEntries(buttons.map((b) => [b.text.text, b.action_id])),
    };
  }

  const server = await serve(async (request) => {
    const [, area, method] = new URL(request.url).pathname.split("/");
    if (area === "files") return method === "gone" ? new Response("", { status: 404 }) : new Response("1,2");
    if (area === "upload") {
      uploads.get(method).data = await [...(await request.formData()).values()][0].text();
      return new Response("OK");
    }
    const form = Object.fromEntries(new URLSearchParams(await request.text()));
    if (request.headers.get("authorization") !== `Bearer ${token}`) return refuse("invalid_auth");
    const thread = `slack:${form.channel ?? form.channel_id}:${form.thread_ts ?? ""}`;
    switch (method) {
      case "auth.test":
        return ok({ user_id: "UBOT", bot_id: "BBOT", user: "helper" });
      case "users.info": {
        const name = Object.keys(PEOPLE).find((each) => `U${PEOPLE[each]}` === form.user) ?? "Our Helper";
        return ok({ user: { name, profile: { display_name: name } } });
      }
      case "assistant.threads.setStatus":
        app.typing.push(thread);
        return ok();
      case "chat.postEphemeral":
        app.notices.push(form.text);
        return ok({ message_ts: nextTs() });
      case "chat.postMessage": {
        const fault = await app.faults.shift()?.();
        if (fault) return fault;
        const content = read(form);
        if (typeof content === "string") return refuse(content);
        app.posts.push({ thread, id: nextTs(), ...content });
        return ok({ ts: app.posts.at(-1).id });
      }
      case "chat.update": {
        const post = app.posts.find(({ id }) => id === form.ts);
        if (!post?.thread.startsWith(`slack:${form.channel}:`)) return refuse("message_not_found");
        Object.assign(post, read(form));
        return ok({ ts: form.ts });
      }
      case "files.getUploadURLExternal": {
        const id = `F${++count}`;
        uploads.set(id, { name: form.filename });
        return ok({ file_id: id, upload_url: `${server.url}/upload/${id}` });
      }
      case "files.completeUploadExternal":
        for (const { id } of JSON.parse(form.files)) app.posts.push({ thread, file: uploads.get(id) });
        return ok({ files: [] });
      default:
        return refuse(`unknown_method ${method}`);
    }
  });

  function signed(body, type, { secret = SECRET, retry = false } = {}) {
    const time = String(Math.floor(Date.now() / 1000));
    const headers = {
      "content-type": type,
      "x-slack-request-timestamp": time,
      "x-slack-signature": `v0=${createHmac("sha256", secret).update(`v0:${time}:${body}`).digest("hex")}`,
      ...(retry && { "x-slack-retry-num": "1" }),
    };
    return new Request("http://127.0.0.1/chat/slack", { method: "POST", headers, body });
  }
  const callback = (event) => {
    const body = JSON.stringify({ type: "event_callback", team_id: "T1", event_id: `Ev${++count}`, event });
    return Object.assign((options) => signed(body, "application/json", options), { event });
  };

  return Object.assign(app, {
    token,
    server,
    idOf: (who) => `slack:U${PEOPLE[who]}`,
    directThread: (who) => `slack:D${PEOPLE[who]}:`,
    groupThread: "slack:C1:1600000000.000001",
    mention: "<@UBOT>",
    limited: () => new Response("{}", { status: 429, headers: { "retry-after": "30" } }),
    refused: () => Response.json({ ok: false, error: "is_archived" }),
    adapter: () =>
      createSlackAdapter({
        botToken: token,
        signingSecret: SECRET,
        apiUrl: `${server.url}/api/`,
        fileTransport: (url) => new Promise((resolve) => get(`${server.url}/files${url.pathname}`, resolve)),
        logger,
      }),
    /** Gives a function that makes the request, so that it can be sent again. */
    message: (who, text, { group = false, file } = {}) =>
      callback({
        type: "message",
        ts: nextTs(),
        user: who === "self" ? "UBOT" : `U${PEOPLE[who]}`,
        text,
        ...(["self", "robot"].includes(who) && { bot_id: who === "self" ? "BBOT" : "B2" }),
        ...(group
          ? { channel: "C1", channel_type: "channel", thread_ts: "1600000000.000001" }
          : { channel: `D${PEOPLE[who] ?? PEOPLE.ann}`, channel_type: "im" }),
        ...(file && {
          subtype: "file_share",
          files: [{ ...file, mimetype: "text/csv", url_private: `https://files.slack.test/${file.name}` }],
        }),
      }),
    edit: ({ event }, text) =>
      callback({
        type: "message",
        subtype: "message_changed",
        hidden: true,
        channel: event.channel,
        channel_type: event.channel_type,
        message: { ...event, text, edited: { ts: nextTs() } },
        previous_message: event,
      }),
    press(who, post, button) {
      const [, channel, threadTs] = post.thread.split(":");
      const payload = JSON.stringify({
        type: "block_actions",
        user: { id: `U${PEOPLE[who]}`, name: who },
        channel: { id: channel },
        message: { ts: post.id, ...(threadTs && { thread_ts: threadTs }) },
        actions: [{ action_id: button }],
      });
      const body = new URLSearchParams({ payload }).toString();
      return (options) => signed(body, "application/x-www-form-urlencoded", options);
    },
  });
}

export async function telegram() {
  const app = platform();
  const token = "99999:AAtelegramsecrettelegramsecret12345";
  const bot = { id: 99_999, is_bot: true, first_name: "Helper", username: "helper_bot" };
  const ok = (result) => Response.json({ ok: true, result });
  const failure = (code, description, more) =>
    Response.json({ ok: false, error_code: code, description, ...more }, { status: code });
  const refuse = (description) => {
    app.refusals.push(description);
    return failure(400, description);
  };
  const chatOf = (id) => ({ id: Number(id), type: Number(id) < 0 ? "supergroup" : "private" });
  const updates = [];
  let count = 0;

  function read({ text, parse_mode: mode, rich_message: rich, reply_markup: markup }) {
    const buttons = markup?.inline_keyboard.flat() ?? [];
    if (buttons.some((button) => Buffer.byteLength(button.callback_data) > 64)) return "BUTTON_DATA_INVALID";
    if (text?.length > 4096 || rich?.markdown.length > 32_768) return "message is too long";
    if (mode && /[.!#+={}-]/.test(text.replace(/\\.|```.*?```|`.*?`|\]\(.*?\)/gs, "")))
      return "can't parse entities";
    return {
      text: rich?.markdown ?? (mode ? text.replace(/\\(.)/g, "$1") : text),
      buttons: Object.fromEntries(buttons.map((button) => [button.text, button.callback_data])),
    };
  }

  const server = await serve(async (request) => {
    const path = new URL(request.url).pathname;
    if (path.startsWith(`/file/bot${token}/`))
      return path.endsWith("gone") ? new Response("", { status: 404 }) : new Response("1,2");
    const [, given, method] = path.split("/");
    if (given !== `bot${token}`) return refuse("Unauthorized");
    const isJson = request.headers.get("content-type") === "application/json";
    const body = isJson ? await request.json() : Object.fromEntries(await request.formData());
    const thread = `telegram:${body.chat_id}`;
    const sent = (id) => ok({ message_id: id, date: 1, chat: chatOf(body.chat_id), from: bot, text: "sent" });
    switch (method) {
      case "getMe":
        return ok(bot);
      case "getWebhookInfo":
        return ok({ url: "" });
      case "getUpdates":
        while (updates[0]?.update_id < body.offset) updates.shift();
        return ok(updates);
      case "getFile":
        return ok({ file_path: body.file_id });
      case "sendChatAction":
        app.typing.push(thread);
        return ok(true);
      case "answerCallbackQuery":
        return ok(true);
      case "sendRichMessage":
      case "sendMessage": {
        if (method === "sendRichMessage" && app.isOld) return failure(404, "Not Found");
        const fault = await app.faults.shift()?.();
        if (fault) return fault;
        const content = read(body);
        if (typeof content === "string") return refuse(content);
        if (body.text && !body.parse_mode) app.notices.push(body.text);
        else app.posts.push({ thread, id: count + 1, ...content });
        return sent(++count);
      }
      case "editMessageText": {
        const post = app.posts.find(({ id }) => id === body.message_id);
        if (post?.thread !== thread) return refuse("message to edit not found");
        Object.assign(post, read(body));
        return sent(post.id);
      }
      case "sendDocument":
        app.posts.push({ thread, file: { name: body.document.name, data: await body.document.text() } });
        return sent(++count);
      default:
        return refuse(`unknown method ${method}`);
    }
  });

  const userOf = (who) =>
    who === "self" ? bot : { id: PEOPLE[who], is_bot: who === "robot", first_name: who };
  const update = (fields) => {
    const whole = { update_id: ++count, ...fields };
    const request = ({ secret = SECRET } = {}) =>
      new Request("http://127.0.0.1/chat/telegram", {
        method: "POST",
        headers: { "content-type": "application/json", "x-telegram-bot-api-secret-token": secret },
        body: JSON.stringify(whole),
      });
    return Object.assign(request, { update: whole });
  };

  return Object.assign(app, {
    token,
    server,
    updates,
    idOf: (who) => `telegram:${PEOPLE[who]}`,
    directThread: (who) => `telegram:${PEOPLE[who]}`,
    groupThread: "telegram:-100",
    mention: "@helper_bot",
    limited: () => failure(429, "Too Many Requests", { parameters: { retry_after: 30 } }),
    refused: () => failure(400, `Bad Request: no chat at /bot${token}/sendMessage`),
    adapter: (options) =>
      createTelegramAdapter({
        botToken: token,
        secretToken: SECRET,
        mode: "webhook",
        apiUrl: server.url,
        logger,
        ...options,
      }),
    message: (who, text, { group = false, file, ...more } = {}) =>
      update({
        message: {
          message_id: ++count,
          date: 1,
          chat: chatOf(group ? -100 : (PEOPLE[who] ?? PEOPLE.ann)),
          from: userOf(who),
          ...(file
            ? {
                caption: text,
                document: {
                  file_id: file.name,
                  file_name: file.name,
                  file_size: file.size,
                  mime_type: "text/csv",
                },
              }
            : { text }),
          ...more,
        },
      }),
    edit: ({ update: { message } }, text) => update({ edited_message: { ...message, text, edit_date: 2 } }),
    press: (who, post, data) =>
      update({
        callback_query: {
          id: String(++count),
          from: userOf(who),
          data,
          message: { message_id: post.id, date: 1, chat: chatOf(post.thread.split(":")[1]) },
        },
      }),
  });
}
