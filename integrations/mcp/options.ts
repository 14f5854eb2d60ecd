import { z } from "zod";
import type { AgentRef } from "../../actors/index.ts";
import type { Clock } from "../../base/clock.ts";
import { clockSchema } from "../../base/clock.ts";
import type { Logger } from "../../base/log.ts";
import { loggerSchema } from "../../base/log.ts";
import { functionSchema, readOptions } from "../../base/validation.ts";

/** A program that is started on the host, outside any sandbox, and spoken to over stdio. */
export interface Program {
  /** A path, or a name on the `PATH`. No shell reads it or its arguments. */
  command: string;
  args?: readonly string[];
  /** Added to a minimal environment. An `undefined` value is left out. */
  env?: Record<string, string | undefined>;
  cwd?: string;
}

/** A streamable HTTP endpoint. */
export interface Endpoint {
  /** Redirects are followed only within its origin. */
  url: string;
  /** Sent with each request, and never to another origin. `User-Agent` is `safepoint/VERSION` unless it is here. */
  headers?: Record<string, string>;
}

/** A list may name a tool as the server does, or as the model sees it. */
interface Settings {
  /** Names the server in errors: 1 to 32 letters, digits, `_` and `-`. */
  name: string;
  /**
   * Goes before the name of each tool. Default: `name` and `_`. Keep a prefix unless you set `include`, because two
   * tools with one name fail an agent's turns. A name that is not legal, or that a built-in tool has, gets a hash:
   * `a.b` on the server `desk` is always `desk_a_b_2e7336`.
   */
  prefix?: string;
  /** The only tools to offer. Default: all, those that the server adds later too. */
  include?: readonly string[];
  /** Tools to leave out. A name that matches none is `invalid_config`, as it is in `needsApproval`. */
  exclude?: readonly string[];
  /** Takes the server's `readOnlyHint` as `readOnly`, and its `idempotentHint` as `idempotent`. Default: false. */
  trusted?: boolean;
  /** The tools whose calls return a task id at once, or `true` for all. */
  background?: boolean | readonly string[];
  /**
   * The tools whose calls wait for a person's approval, `true` for all, or a function that decides for each call.
   * The function gets the server's own name for the tool.
   */
  needsApproval?:
    | boolean
    | readonly string[]
    | ((
        call: { tool: string; input: Record<string, unknown> },
        agent: AgentRef,
      ) => boolean | Promise<boolean>);
  /** For all tools, or by tool. Default: `limits.toolMs`, or `limits.taskMs` in the background. */
  timeoutMs?: number | Record<string, number>;
  /** How long the server may take to start and to list its tools. Default: 30 s. */
  connectMs?: number;
  /**
   * The keys of `env`, `headers` or the URL's query whose values are no secret, and so may appear in results. `"url"`
   * stands for the URL's whole path and query.
   *
   * Otherwise these are hidden: each value of `env` and `headers`, except plain settings such as `PATH`; a URL's login;
   * a query's value if it looks random or its key suggests a secret; and path segments of 20 characters or more.
   */
  unmasked?: readonly string[];
  /** Hears of an outage, and of each tool that is left out. A pino logger fits. Default: the console. */
  logger?: Logger;
  /** Times the waits between attempts to connect, and the age of the list of tools. */
  clock?: Clock;
}

/** What `mcpServer` takes: a `command` to run or a `url` to reach, and how to offer its tools. */
export type McpServerOptions = Settings & (Program | Endpoint);

const names = z.array(z.string());
const milliseconds = z.int().positive();

const settingsSchema = z.strictObject({
  name: z.string().regex(/^[\w-]{1,32}$/, 'expected 1 to 32 letters, digits, "_" and "-"'),
  prefix: z
    .string()
    .regex(/^[\w-]{0,33}$/, 'expected up to 33 letters, digits, "_" and "-"')
    .optional(),
  include: names.optional(),
  exclude: names.optional(),
  trusted: z.boolean().optional(),
  background: z.union([z.boolean(), names]).optional(),
  needsApproval: z.union([z.boolean(), names, functionSchema]).optional(),
  timeoutMs: z.union([milliseconds, z.record(z.string(), milliseconds)]).optional(),
  connectMs: milliseconds.optional(),
  unmasked: names.optional(),
  logger: loggerSchema.optional(),
  clock: clockSchema.optional(),
});

// Node would refuse these values too, but with an error that quotes them.
const word = z.string().refine((text) => !text.includes("\0"), "expected no null character");
const headerValue = z.string().regex(/^[\t -~]*$/, "expected one line of ASCII");

const programSchema = settingsSchema.extend({
  command: z.string("expected a command to run, or else a url").min(1),
  args: z.array(word).optional(),
  env: z.record(z.string(), word.optional()).optional(),
  cwd: z.string().optional(),
});

const endpointSchema = settingsSchema.extend({
  url: z.url({ protocol: /^https?$/, error: "expected an http or https URL" }),
  headers: z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), headerValue).optional(),
});

export function checkOptions(options: McpServerOptions): void {
  readOptions("mcpServer", "url" in Object(options) ? endpointSchema : programSchema, options);
}
