import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { extname, join } from "node:path";
import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { secureHeaders } from "hono/secure-headers";
import { z } from "zod";
import { packageFolder } from "../../../base/bundling.ts";
import type { Login, Pass } from "./login.ts";

const ASSETS = join(packageFolder("A login"), "sandbox/desktop/login/assets");
const MEDIA_TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
};

export const passSchema = z.object({ token: z.string(), key: z.string().regex(/^[0-9a-f]{64}$/) });
const bodySchema = passSchema.extend({
  text: z.string().max(2000).default(""),
  after: z.object({ x: z.int().min(0), y: z.int().min(0) }).optional(),
});

/** The login that this pass is good for, if it comes from that login's own page. */
export type Admit = (pass: Pass, origin: string | undefined) => Login | undefined;

/** Each file that is served, by its path in a URL. No path on the disk is ever made from a request. */
async function filesOf(noVnc: string): Promise<Map<string, string>> {
  const folders = {
    "/": ASSETS,
    "/novnc/core/": join(noVnc, "core"),
    "/novnc/vendor/": join(noVnc, "vendor"),
  };
  const files = new Map([["/", join(ASSETS, "index.html")]]);
  for (const [prefix, folder] of Object.entries(folders)) {
    for (const name of await readdir(folder, { recursive: true }))
      if (extname(name) in MEDIA_TYPES) files.set(prefix + name.replaceAll("\\", "/"), join(folder, name));
  }
  return files;
}

/** The page, and what it asks. No GET changes or reveals anything, so a link's preview is harmless. */
export function routes({ noVnc, admit }: { noVnc: string; admit: Admit }): Hono {
  const [none, self] = [["'none'"], ["'self'"]];
  // As HTML reads it, whatever line ends the checkout has.
  const retry = readFileSync(join(ASSETS, "retry.js"), "utf8").replaceAll("\r\n", "\n");
  const scriptSrc = [...self, `'sha256-${createHash("sha256").update(retry).digest("base64")}'`];
  const app = new Hono();
  let files: Promise<Map<string, string>> | undefined;

  app.use(
    secureHeaders({
      strictTransportSecurity: false,
      xFrameOptions: "DENY",
      // Under `no-referrer` a browser may send `Origin: null`.
      referrerPolicy: "same-origin",
      contentSecurityPolicy: {
        ...{ defaultSrc: none, baseUri: none, formAction: none, frameAncestors: none },
        ...{ scriptSrc, styleSrc: self, connectSrc: self, imgSrc: ["data:"] },
      },
    }),
    bodyLimit({ maxSize: 16_384, onError: (c) => c.json({ error: "That is too long." }, 413) }),
  );
  // Hono would write the error to the console.
  app.onError((_, c) => c.json({ error: "That failed. Try again." }, 500));

  app.get("*", async (c) => {
    files ??= filesOf(noVnc);
    const file = (await files).get(c.req.path);
    if (!file) return c.notFound();
    const headers = {
      "content-type": `${MEDIA_TYPES[extname(file)]}; charset=utf-8`,
      "cache-control": "no-store",
    };
    const text = await readFile(file, "utf8");
    return c.body(
      text.replace('<script src="retry.js">', () => `<script>${retry}`),
      200,
      headers,
    );
  });

  app.post("/:verb{(?:look|take|type|focus|done|decline)}", async (c) => {
    const { data } = bodySchema.safeParse(await c.req.json().catch(() => {}));
    if (!data) return c.json({ error: "That is not understood." }, 400);
    const login = admit(data, c.req.header("origin"));
    if (!login) return c.json({ error: "This link has been used, or has expired." }, 410);

    const verb = c.req.param("verb");
    if (verb === "take") login.takeControl(data.key);
    const standing = login.standingOf(data);
    if (verb === "look" || verb === "take") return c.json({ ...login.describe(), standing });
    if (verb === "decline") return c.json({ outcome: await login.end("declined") });
    if (standing !== "in-control") return c.json({ error: "Take control first." }, 409);
    if (verb === "done") return c.json({ outcome: await login.finish(data.after) });
    if (verb === "focus") return c.json({ field: await login.focused(data.after) });
    return c.json({ inserted: await login.insert(data.text, data.after) });
  });
  return app;
}
