import { once } from "node:events";
import { z } from "zod";
import { functionSchema, readOptions } from "../../../base/validation.ts";
import type { Channel, ChannelLink, ChannelOptions } from "../../../plugins/channels/index.ts";
import { splitOptions } from "../../../plugins/channels/index.ts";
import type { GithubContent } from "./github.ts";
import { createReceiver, notFound, type Receiver, unavailable } from "./receiver.ts";
import { type Secret, signersOf, type TenantOf } from "./signers.ts";

/** The options of `webhookChannel`. */
export interface WebhookOptions<Content = unknown> extends ChannelOptions<Content> {
  /** How the sender proves itself: GitHub's signature, a Standard Webhooks signature, or a bearer token. */
  scheme: "github" | "standard" | "bearer";
  /**
   * Give several while you rotate it. `undefined`, as from an unset variable, is refused. A function gives those of
   * one `tenant`, or nothing if it is unknown.
   */
  secret: Secret | ((tenant: string) => Secret | null | Promise<Secret | null>);
  /**
   * With a `secret` function: the tenant that a request claims to be from. Its event can reach only that tenant's agents.
   * A name with a `/` gets 401. If either function throws, the answer is 503, and if `to` picks another's agent, 422.
   */
  tenant?: TenantOf;
  /** Workers on one machine need one each. Leave it out to mount `fetch` in your own server. With 0, read `url`. */
  port?: number;
  /** Default: 127.0.0.1. */
  host?: string;
  /** Default: `/` with a port, and any path when mounted. Channels with different paths may share a port. */
  path?: string;
  /** The largest body. Default: 5 MiB. */
  maxBytes?: number;
  /** Authentic events that each worker takes in a minute. Default: 600. */
  perMinute?: number;
  /** For `standard`: how far a timestamp may be from now. Default: 5 minutes. */
  toleranceMs?: number;
  /** For `github`: `false` keeps the whole payload, API URLs and all. */
  trim?: boolean;
}

/** A channel that takes HTTP requests, on a port of its own or through your server. */
export interface WebhookChannel<Content = unknown> extends Channel<Content> {
  /** Answers one request, whose body must be unread. It needs no `this`. */
  fetch(request: Request): Promise<Response>;
  /** Where it listens, with the real port. It is set while the channel runs, if it has a `port`. */
  readonly url: string | undefined;
}

const optionsSchema = z
  .object({
    scheme: z.enum(["github", "standard", "bearer"]),
    secret: z.unknown().optional(),
    tenant: functionSchema.optional(),
    port: z.int().min(0).max(65_535).optional(),
    host: z.string().min(1).optional(),
    path: z
      .string()
      .regex(/^(\/[\w~%@:+-][\w.~%@:+-]*)*\/?$/, 'expected one such as "/hooks/github"')
      .min(1)
      .optional(),
    maxBytes: z
      .int()
      .positive()
      .default(5 * 2 ** 20),
    perMinute: z.int().positive().default(600),
    toleranceMs: z.int().positive().default(300_000),
    trim: z.boolean().default(true),
  })
  .refine(({ host, port }) => host === undefined || port !== undefined, "Give a port with host")
  .refine(
    ({ secret, tenant }) => (typeof secret === "function") === (tenant !== undefined),
    "Give a tenant function with a secret function, and only then",
  );

/**
 * Events from HTTP requests. A request is answered with 2xx only once its event is stored.
 *
 * @example
 * webhookChannel({ port: 8080, scheme: "github", secret, to: { kind: "triager", name: "main" } });
 */
export function webhookChannel(
  options: WebhookOptions<GithubContent> & { scheme: "github" },
): WebhookChannel<GithubContent>;
export function webhookChannel<Content = unknown>(options: WebhookOptions<Content>): WebhookChannel<Content>;
export function webhookChannel<Content>(options: WebhookOptions<Content>): WebhookChannel<Content> {
  const {
    port,
    host = "127.0.0.1",
    path,
    ...settings
  } = readOptions("webhookChannel", optionsSchema, options);
  const [common, { name = "webhook" }] = splitOptions(options);
  const signerOf = signersOf(options);
  const receivers = new Set<Receiver>();
  let url: string | undefined;

  async function fetch(request: Request): Promise<Response> {
    if (path !== undefined && new URL(request.url).pathname !== path) return notFound();
    const [receiver] = receivers;
    return receiver?.receive(request) ?? unavailable();
  }

  async function run(link: ChannelLink): Promise<void> {
    const receiver = createReceiver({ ...settings, signerOf }, link);
    const route =
      port === undefined
        ? undefined
        : await (await import("./listener.ts")).serve({ host, port, path: path ?? "/" }, receiver.receive);
    url = route?.url;
    receivers.add(receiver);
    link.ready();
    if (!link.signal.aborted) await once(link.signal, "abort");
    receivers.delete(receiver);
    url = undefined;
    await receiver.settled();
    await route?.close();
  }

  return {
    name,
    ...common,
    run,
    fetch,
    get url() {
      return url;
    },
  };
}
