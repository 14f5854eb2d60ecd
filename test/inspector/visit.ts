import { expect, onTestFinished } from "vitest";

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
