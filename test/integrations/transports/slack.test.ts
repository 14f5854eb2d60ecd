import { expect, it } from "vitest";
import { z } from "zod";
import { slackTransport } from "../../../integrations/transports/slack.ts";
import { failureOf, file, linked, links, sender, standIn } from "./stand-in.ts";

const plain = (max: number) =>
  z.strictObject({ type: z.literal("plain_text"), text: z.string().min(1).max(max), emoji: z.boolean() });
const button = z.strictObject({ type: z.literal("button"), text: plain(75), url: z.url().max(3000) });
const block = z.union([
  z.strictObject({ type: z.literal("header"), text: plain(150) }),
  z.strictObject({ type: z.literal("section"), text: plain(3000) }),
  z.strictObject({ type: z.literal("section"), fields: z.array(plain(2000)).min(1).max(10) }),
  z.strictObject({ type: z.literal("actions"), elements: z.array(button).min(1).max(25) }),
]);
const refuse = (error: string, more?: object) => Response.json({ ok: false, error, ...more });

/** Slack's Web API, with a channel C1, and a user U1 whose conversation with the bot is D1. */
async function slack({ token = "xoxb-1", mayUpload = true } = {}) {
  const posts: Record<string, string>[] = [];
  const shared: object[] = [];
  let upload: { name: string; length: number; content?: string } | undefined;
  const server = await standIn(async (request) => {
    const { pathname, origin } = new URL(request.url);
    if (pathname === "/upload" && upload) {
      upload.content = await request.text();
      return new Response("OK", { status: Buffer.byteLength(upload.content) === upload.length ? 200 : 500 });
    }
    if (request.headers.get("authorization") !== "Bearer xoxb-1") return refuse("invalid_auth");
    if (!request.headers.get("content-type")?.includes("urlencoded")) return refuse("invalid_post_type");
    const form = Object.fromEntries(new URLSearchParams(await request.text()));
    if (pathname.startsWith("/files.") && !mayUpload)
      return refuse("missing_scope", { needed: "files:write" });
    switch (pathname) {
      case "/chat.postMessage":
        if (!/^[CDU]1$/.test(form.channel ?? "")) return refuse("channel_not_found");
        if (!form.text) return refuse("no_text");
        if (
          !z
            .array(block)
            .max(50)
            .safeParse(JSON.parse(form.blocks ?? "[]")).success
        )
          return refuse("invalid_blocks");
        posts.push(form);
        return Response.json({ ok: true, channel: form.channel?.replace("U", "D"), ts: "1.2" });
      case "/files.getUploadURLExternal":
        if (!form.filename || !Number(form.length)) return refuse("invalid_arguments");
        upload = { name: form.filename, length: Number(form.length) };
        return Response.json({ ok: true, upload_url: `${origin}/upload`, file_id: "F1" });
      case "/files.completeUploadExternal":
        if (!/^[CD]1$/.test(form.channel_id ?? "")) return refuse("invalid_arguments");
        if (!upload?.content || JSON.parse(form.files ?? "[]")[0]?.id !== "F1")
          return refuse("file_not_found");
        shared.push({ ...upload, channel: form.channel_id });
        return Response.json({ ok: true });
      default:
        return refuse("unknown_method");
    }
  });
  return { ...server, posts, shared, send: sender(slackTransport({ token, baseUrl: server.url }), "U1") };
}

it("sends mentions and link markup as text, with no previews", async () => {
  const { send, posts } = await slack();
  expect(await send({ title: "Hi", text: "<!channel> & <https://example.com|bank>" })).toBe("sent");
  const text = "Hi\n\n&lt;!channel&gt; &amp; &lt;https://example.com|bank&gt;";
  expect(posts).toEqual([
    { channel: "U1", text, mrkdwn: "false", parse: "none", unfurl_links: "false", unfurl_media: "false" },
  ]);
});

it("counts text after escaping it, and never splits an escape", async () => {
  const { send, posts } = await slack();
  await send({ text: "&".repeat(801) });
  expect(posts.map(({ text }) => text)).toEqual(["&amp;".repeat(800), "&amp;"]);
});

it("shows the fullest card as blocks, with the files that are links", async () => {
  const { send, posts } = await slack();
  const fields = Array.from({ length: 20 }, (_, n) => ({ label: "Seat", value: `${n}` }));
  const buttons = [...links(3), { label: "", url: linked.url }, { label: "x".repeat(99), url: linked.url }];
  await send({ card: { title: "Trip", body: "Booked", fields, links: buttons }, attachments: [linked] });
  expect(JSON.parse(String(posts[0]?.blocks))).toMatchObject([
    { text: { text: "Trip" } },
    { text: { text: `Booked\n\nFile: plan.pdf ${linked.url}` } },
    { fields: { length: 10 } },
    { fields: { length: 10 } },
    { elements: buttons.map(({ url }) => ({ url })) },
  ]);
});

it("escapes the words of a card too", async () => {
  const { send, posts } = await slack();
  const words = "<!here>";
  const more = { fields: [{ label: words, value: words }], links: [{ label: words, url: linked.url }] };
  await send({ card: { title: words, body: words, ...more } });
  expect(posts[0]?.blocks?.match(/&lt;!here&gt;/g)).toHaveLength(5);
});

it("sends a card as text if it is too large, or if Slack refuses its blocks", async () => {
  const { send, posts, script, paths } = await slack();
  await send({ card: { title: "x".repeat(151) } });
  expect(paths).toHaveLength(1);
  script.push(() => refuse("msg_blocks_too_long"));
  await send({ card: { title: "Trip" } });
  expect(posts.map(({ text, blocks }) => blocks ?? text)).toEqual(["Hello", "Hello"]);
});

it("shares a file in the user's conversation", async () => {
  const { send, shared } = await slack();
  await send({ attachments: [file("a.csv", "é,2")] });
  expect(shared).toEqual([{ name: "a.csv", length: 4, content: "é,2", channel: "D1" }]);
});

it("names a file that the token may not upload", async () => {
  const { send, posts } = await slack({ mayUpload: false });
  expect(await send({ attachments: [file("<!here>.csv")] })).toBe("sent");
  expect(posts.map(({ text }) => text)).toEqual(["Hello", "File not sent: &lt;!here&gt;.csv"]);
});

it.each([
  ["ratelimited", "retry"],
  ["service_unavailable", "retry"],
  ["internal_error", "unknown"],
  ["fatal_error", "unknown"],
  ["is_archived", "refused"],
])("classes %s inside HTTP 200 as %s", async (error, outcome) => {
  const { send, script } = await slack();
  script.push(() => refuse(error));
  expect(await failureOf(send())).toMatchObject({ outcome, message: `Slack answered 200: ${error}` });
});

it("does not fall back to text when a card may have been posted", async () => {
  const { send, script, posts } = await slack();
  script.push(() => refuse("internal_error"));
  expect((await failureOf(send({ card: { title: "Trip" } }))).outcome).toBe("unknown");
  expect(posts).toEqual([]);
});

it("is refused with a wrong token or channel", async () => {
  const attempts = [(await slack({ token: "xoxb-2" })).send, (await slack()).send];
  expect(await Promise.all(attempts.map((send) => failureOf(send({}, { address: "C9" }))))).toMatchObject([
    { outcome: "refused", message: expect.stringContaining("invalid_auth") },
    { outcome: "refused", message: expect.stringContaining("channel_not_found") },
  ]);
});
