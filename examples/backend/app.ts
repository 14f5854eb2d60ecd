import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { Hono } from "hono";
import { secureHeaders } from "hono/secure-headers";
import type { AgentHandle, Runtime } from "safepoint";
import { chatHandler } from "safepoint/ai-sdk";
import { RESEARCHER } from "./agents.ts";

interface Options {
  runtime: Runtime;
  /** The tenant that a bearer token belongs to, if any. */
  authenticate(token: string): string | undefined;
  /** What the page says of the model. */
  modelLabel: string;
}

const pageFile = (name: string): string => fileURLToPath(new URL(`page/${name}`, import.meta.url));

// The page is bundled at start, so the example needs no build step.
const { outputFiles } = await build({
  entryPoints: [pageFile("main.tsx")],
  bundle: true,
  minify: true,
  jsx: "automatic",
  write: false,
});

const FILES = {
  "/": ["text/html", readFileSync(pageFile("index.html"), "utf8")],
  "/style.css": ["text/css", readFileSync(pageFile("style.css"), "utf8")],
  "/main.js": ["text/javascript", outputFiles[0]?.text ?? ""],
} as const;

export function createApp({ runtime, authenticate, modelLabel }: Options): Hono {
  const tenantOf = ({ headers }: Request) =>
    authenticate(headers.get("authorization")?.replace(/^Bearer /i, "") ?? "");
  // No tenant's name holds a colon, so no chat id can spell the name of another tenant's agent.
  const chatOf = (request: Request, id: string) => runtime.agent(RESEARCHER, `${tenantOf(request)}:${id}`);
  const handler = chatHandler({ agent: chatOf, bodyBytes: 2 ** 20 });

  const app = new Hono();
  app.use(secureHeaders({ contentSecurityPolicy: { defaultSrc: ["'self'"], imgSrc: ["data:"] } }));
  for (const [path, [type, text]] of Object.entries(FILES))
    app.get(path, (c) => c.body(text, 200, { "content-type": `${type}; charset=utf-8` }));

  app.use("/api/*", async (c, next) => (tenantOf(c.req.raw) ? next() : c.text("Sign in first.", 401)));

  app.get("/api/session", async (c) => {
    const tenant = tenantOf(c.req.raw);
    const chats = [];
    const prefix = `${tenant}:`;
    let after: string | undefined;
    do {
      const page = await runtime.find({ kind: RESEARCHER, prefix, after });
      for (const { address } of page.agents) {
        const first = await firstMessage(runtime.agent(RESEARCHER, address.name));
        if (first) chats.push({ id: address.name.slice(prefix.length), ...first });
      }
      after = page.next;
    } while (after);
    return c.json({ tenant, model: modelLabel, chats: chats.sort((a, b) => b.at.localeCompare(a.at)) });
  });

  app.delete("/api/chat/:id", async (c) => {
    await chatOf(c.req.raw, c.req.param("id")).delete();
    return c.body(null, 204);
  });

  app.all("/api/chat/*", (c) => handler(c.req.raw));
  return app;
}

async function firstMessage(chat: AgentHandle): Promise<{ title: string; at: string } | undefined> {
  const read = new AbortController();
  for await (const output of chat.outputs({
    after: 0,
    signal: read.signal,
    onCaughtUp: () => read.abort(),
  })) {
    if (output.type === "input" && output.event.content !== undefined)
      return { title: String(output.event.content).trim().slice(0, 80) || "Untitled", at: output.at };
  }
  return undefined;
}
