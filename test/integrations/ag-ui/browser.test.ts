import { once } from "node:events";
import { serve } from "@hono/node-server";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { BROWSER, hasBrowser, launchBrowser } from "../../support/browser.ts";
import { call, gate, stage, tool } from "./stage.ts";

const SCRIPT = `
  import { HttpAgent } from "@ag-ui/client";
  window.agent = new HttpAgent({ url: "/agent", threadId: "t", headers: { "x-user": "alice" } });
  agent.subscribe({
    onMessagesChanged({ messages }) {
      document.body.textContent = messages.flatMap(({ content }) => content ?? []).join("|");
    },
  });`;

test.skipIf(!hasBrowser)(
  `${BROWSER}, a reply streams, outlives a reload, and goes on after an approval`,
  async () => {
    const rest = gate();
    const first = async ({ onText }) => {
      onText("One, ");
      await rest.opened;
      onText("two.");
      return { text: "One, two.", ...call("refund") };
    };
    const tools = [tool("refund", () => "Refunded.", { needsApproval: true })];
    const { handler, model } = await stage([first, "Done."], { tools });
    const { outputFiles } = await build({
      stdin: { contents: SCRIPT, resolveDir: "." },
      bundle: true,
      write: false,
    });
    const html = { headers: { "content-type": "text/html" } };
    const routes = {
      "/agent": handler,
      "/main.js": () =>
        new Response(outputFiles[0].text, { headers: { "content-type": "text/javascript; charset=utf-8" } }),
    };
    const home = () => new Response('<script src="/main.js"></script><body></body>', html);
    const fetch = (request) => (routes[new URL(request.url).pathname] ?? home)(request);
    const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
    await once(server, "listening");
    const browser = await launchBrowser();
    onTestFinished(async () => {
      await browser.close();
      server.close();
    });
    const page = await browser.newPage();
    const text = () => page.textContent("body");

    await page.goto(`http://127.0.0.1:${server.address().port}`);
    await page.evaluate(
      'agent.addMessage({ id: "m", role: "user", content: "Count." }); void agent.runAgent()',
    );
    await expect.poll(text).toBe("Count.|One, ");
    await page.reload();
    await page.evaluate("void (window.running = agent.runAgent())");
    await expect.poll(text).toBe("Count.|One, ");
    rest.open();
    await page.evaluate(`running.then(() => agent.runAgent({
    resume: [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload: { approved: true } }],
  }))`);
    expect(await text()).toBe("Count.|One, two.|Refunded.|Done.");
    model.assertDone();
  },
);
