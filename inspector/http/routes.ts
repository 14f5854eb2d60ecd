import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type ErrorCode, messageOf, SafepointError } from "../../base/error.ts";
import { readRequest } from "../../base/validation.ts";
import type { BusConnection } from "../../bus/bus.ts";
import { CHARTS } from "../../machines/export/charts.ts";
import { agentSchema, type Controls, controlSchema } from "../control/controls.ts";
import { readUnread } from "../control/unread.ts";
import type { Journals } from "../past/journals.ts";
import { viewOf, viewSchema } from "../past/view.ts";
import type { Roster } from "../roster/roster.ts";
import type { Assets } from "./assets.ts";
import { hasToken, whyForeign } from "./guard.ts";
import type { Setup } from "./protocol.ts";

interface Parts {
  token: string;
  basePath: string;
  origins: readonly string[];
  readOnly: boolean;
  assets: Assets;
  roster: Roster;
  journals: Journals;
  controls: Controls;
  bus: BusConnection;
  closed: AbortSignal;
  report(error: unknown): void;
}

const LARGEST_BODY = 2 ** 20;

const STATUSES: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  invalid_address: 400,
  invalid_event: 400,
  invalid_request: 400,
  unknown_kind: 404,
  closed: 503,
  bus_unreachable: 503,
};

const refuse = (c: Context, status: ContentfulStatusCode, message: string): Response =>
  c.json({ error: message }, status);

export function createApp(parts: Parts): Hono {
  const { basePath, assets, roster, journals, readOnly } = parts;
  const app = new Hono();
  const api = `${basePath}/api`;

  app.use(async (c, next) => {
    c.header("Content-Security-Policy", assets.policy);
    c.header("Referrer-Policy", "no-referrer");
    c.header("X-Content-Type-Options", "nosniff");
    c.header("Cross-Origin-Resource-Policy", "same-origin");
    c.header("Cache-Control", "no-store");
    const problem = whyForeign(c.req.raw, parts.origins);
    if (problem) return refuse(c, 403, problem);
    return parts.closed.aborted ? refuse(c, 503, "The inspector is closed.") : next();
  });
  app.use(`${api}/*`, async (c, next) =>
    hasToken(c.req.raw, parts.token) ? next() : refuse(c, 401, "The token is missing or wrong."),
  );

  const charts = { agent: CHARTS.agent, call: CHARTS.call };
  app.get(`${api}/setup`, (c) => c.json({ charts, readOnly } satisfies Setup));
  app.get(`${api}/changes`, async (c) =>
    c.json(await roster.changes(c.req.query("after"), c.req.raw.signal)),
  );
  app.get(`${api}/agent`, async (c) => {
    const { agent, ...wanted } = readRequest(viewSchema.extend({ agent: agentSchema }), c.req.query());
    return c.json(viewOf(agent, await journals.read(agent), wanted));
  });
  app.get(`${api}/unread`, async (c) => {
    const agent = readRequest(agentSchema, c.req.query("agent"));
    return c.json(await readUnread(parts.bus, agent, (await journals.read(agent)).cursor));
  });
  app.post(
    `${api}/control`,
    bodyLimit({ maxSize: LARGEST_BODY, onError: (c) => refuse(c, 413, "The message is over 1 MiB.") }),
    async (c) => {
      if (readOnly) return refuse(c, 403, "This inspector is read-only.");
      const control = readRequest(controlSchema, await c.req.json().catch(() => undefined));
      return c.json(await parts.controls.carryOut(control));
    },
  );

  // The page's own URLs are relative, so its path must end in a slash.
  if (basePath) app.get(basePath, (c) => c.redirect(`./${basePath.split("/").at(-1)}/`));
  for (const [name, { type, text }] of assets.files) {
    app.get(`${basePath}/${name === "index.html" ? "" : name}`, (c) =>
      c.body(text, 200, { "Content-Type": type }),
    );
  }
  app.notFound((c) =>
    refuse(c, 404, "There is no such page. If the inspector is mounted, check its basePath."),
  );
  app.onError((error, c) => {
    const status = error instanceof SafepointError ? STATUSES[error.code] : undefined;
    if (!status && !parts.closed.aborted) parts.report(error);
    return refuse(c, status ?? 500, messageOf(error));
  });
  return app;
}
