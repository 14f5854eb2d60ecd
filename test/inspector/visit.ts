import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:https";
import { expect, onTestFinished } from "vitest";
import { loopbackCertificate } from "../support/mail-servers.ts";

/** A tab that closes with the test. An error in the page, or a breach of its policy, fails the test. */
export async function visit(browser, link) {
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    // With no GPU, animations take the time that the test needs.
    reducedMotion: "reduce",
    // The proxy's certificate is self-signed.
    ignoreHTTPSErrors: link.startsWith("https:"),
  });
  const [errors, urls] = [[], []];
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (line) => /Content.Security|Trusted/.test(line.text()) && errors.push(line.text()));
  page.on("request", (request) => urls.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  await page.goto(link);
  const sees = (selector) => expect.poll(() => page.locator(selector).allTextContents(), { interval: 25 });
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const click = (name) => page.getByRole("button", { name, exact: true }).click();
  return { page, urls, sees, press, click };
}

/** Ends TLS on loopback, and passes each request on with the `Host` of its target, as nginx does by default. */
export async function httpsProxy() {
  let target;
  const server = createServer(loopbackCertificate(), (incoming, response) => {
    const { method, url: path } = incoming;
    const headers = { ...incoming.headers, host: target.host };
    const onward = request(target.origin, { method, path, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward).on("error", () => response.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return {
    origin: `https://127.0.0.1:${server.address().port}`,
    forwardTo(link) {
      target = new URL(link);
    },
  };
}
