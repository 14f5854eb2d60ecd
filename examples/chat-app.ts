// An assistant on Slack and Telegram: npx tsx examples/chat-app.ts
// It needs a model (docs/reference/models.md), SLACK_BOT_TOKEN, SLACK_SIGNING_SECRET, TELEGRAM_BOT_TOKEN,
// TELEGRAM_WEBHOOK_SECRET_TOKEN, and OWNERS, such as "slack:U0123,telegram:42". See docs/guides/chat-apps.md.
import { createSlackAdapter } from "@chat-adapter/slack";
import { createTelegramAdapter } from "@chat-adapter/telegram";
import { serve } from "@hono/node-server";
import { createRuntime, defineAgent, embeddedBus, modelFromEnv, timerTools } from "safepoint";
import { chatChannel } from "safepoint/chat";

const assistant = defineAgent({
  name: "assistant",
  instructions: "You are a helpful assistant. Keep your answers short.",
  model: await modelFromEnv(),
  tools: timerTools(),
  messaging: {},
});

const owners = process.env.OWNERS?.split(",") ?? [];
const chat = chatChannel({
  adapters: [createSlackAdapter(), createTelegramAdapter()],
  to: "assistant",
  instruct: owners,
  approve: owners,
  // Anyone can find a Telegram bot, and each message costs a model call.
  filter: ({ source }) => source.type === "user",
});

await createRuntime({ agents: [assistant], bus: embeddedBus({ dir: ".safepoint" }), channels: [chat] });

serve({ fetch: chat.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 8080) }, ({ port }) =>
  console.log(`Point the webhooks at /slack and /telegram on http://127.0.0.1:${port}, through a TLS proxy.`),
);
