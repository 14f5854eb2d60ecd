import { realpathSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { z } from "zod";
import type { PerAgent } from "../../actors/index.ts";
import { functionSchema, passes } from "../../base/validation.ts";
import type { DiskLimits } from "../../sandbox/disk/space.ts";
import type { ContainerOptions } from "../../sandbox/isolation/container.ts";
import type { ResourceLimits } from "../../sandbox/isolation/isolation.ts";
import { readRule } from "../../sandbox/network/allow-list.ts";
import { type DesktopOptions, desktopSchema } from "./desktop-options.ts";
import { type PhoneOptions, phoneSchema } from "./phone-options.ts";

/** The options of `sandboxTools`. */
export interface SandboxOptions {
  /** It holds a folder for each agent. Several workers need it on a volume that they share. */
  dir: string;
  /** Isolates with Docker or Podman, in place of bubblewrap. */
  container?: ContainerOptions;
  /** Commands find these in their environment. They are masked in all that returns, and never stored. */
  credentials?: PerAgent<Readonly<Record<string, string>>>;
  /** Variables that are no secret, such as a `PATH` for an exposed toolchain. Its default is `/usr/local/bin:/usr/bin:/bin`. */
  env?: Readonly<Record<string, string>>;
  /** Folders of the host's that every agent may read, at the same path: a toolchain, a data set. */
  expose?: readonly string[];
  /** Default: none. */
  network?: PerAgent<Network | undefined>;
  /** A browser on a virtual screen, in which a person can log in. Default: none. */
  desktop?: DesktopOptions;
  /** An Android emulator that you supply. Default: none. */
  phone?: PhoneOptions;
  limits?: Partial<SandboxLimits>;
}

/** The hosts that a sandbox may reach. */
export interface Network {
  /**
   * `example.com`, `*.example.com` or `*`, on ports 80 and 443 unless one is given. A private address must be named.
   * With `localhost:3000`, that port is the host's for programs that use the proxy, and the others stay the agent's.
   */
  allow: readonly string[];
  /**
   * The URL of an HTTP or SOCKS proxy that all connections go through, so that an agent can have its own outside
   * address. The sandbox never sees it. That proxy also gets the allowed names that the worker cannot resolve.
   */
  upstream?: string | undefined;
}

/** The bounds on a sandbox's time and resources. */
export interface SandboxLimits extends ResourceLimits, DiskLimits {
  /** The calls of `run_shell` that run at once in this process. One agent gets half. Default: 4 for each processor. */
  commands: number;
  /** The same for `monitor_shell`. Default: 16 for each processor. */
  monitors: number;
  /** How long a call waits for its turn under those two. Then it fails, without having run. Default: 30 minutes. */
  waitMs: number;
  /** One call of `run_shell`, from its start. Default: 10 minutes. */
  commandMs: number;
  /** One call of `monitor_shell`, from its start. Default: 24 hours. */
  monitorMs: number;
  /** From SIGTERM to SIGKILL. Keep it under the runtime's `graceMs`. Default: 2 seconds. */
  graceMs: number;
  /** A monitor's lines that come within this time of the first make one event. Default: 1 second. */
  burstMs: number;
  /** A monitor reports a silence of this length. Default: 5 minutes. */
  silenceMs: number;
  /** The output of one command. Then it is stopped. Default: 32 MiB. */
  outputBytes: number;
  /** What the model gets of a command's output, or of a file at a time. A monitor's result has a quarter. Default: 16,000. */
  shownChars: number;
  /** A file that is edited, or passes between the workspace and the user or a phone. Default: 20 MiB. */
  transferBytes: number;
}

const MIB = 2 ** 20;
const MINUTE = 60_000;

/** A timer that is set for any longer fires at once. */
const time = (ms: number) => z.int().positive().max(2_000_000_000).default(ms);
const amount = (fallback: number, least = 1) => z.int().min(least).default(fallback);

const limitsSchema = z.strictObject({
  memoryBytes: amount(2048 * MIB, 16 * MIB),
  processes: amount(512, 8),
  fileBytes: amount(4096 * MIB),
  commands: amount(4 * availableParallelism()),
  monitors: amount(16 * availableParallelism()),
  waitMs: time(30 * MINUTE),
  diskBytes: z.int().min(MIB).optional(),
  diskFiles: z.int().min(100).optional(),
  freeBytes: z.int().min(0).optional(),
  commandMs: time(10 * MINUTE),
  monitorMs: time(24 * 60 * MINUTE),
  graceMs: time(2000),
  burstMs: time(1000),
  silenceMs: time(5 * MINUTE),
  outputBytes: amount(32 * MIB),
  shownChars: amount(16_000, 100),
  transferBytes: amount(20 * MIB),
});

const nameSchema = z.string().regex(/^[A-Za-z_]\w*$/, "expected the name of an environment variable");
const valueSchema = z.string().refine((value) => !value.includes("\0"), "it holds a NUL character");

export const credentialsSchema = z
  .record(
    nameSchema,
    valueSchema.refine(
      (value) => value.trim().length >= 4,
      "it is too short to be masked: put a value that is no secret in `env`",
    ),
  )
  .default({});

export const networkSchema = z
  .strictObject({
    allow: z.array(z.string().superRefine(passes(readRule))),
    upstream: z
      .url({ protocol: /^(https?|socks(4a?|5h?)?)$/, error: "expected an HTTP or SOCKS URL" })
      .optional(),
  })
  .optional();

/** A function passes as it is. What it returns is checked when it is asked. */
const perAgent = (schema: z.ZodType) =>
  z
    .unknown()
    .superRefine((value, context) => {
      if (functionSchema.safeParse(value).success) return;
      for (const { message, path } of schema.safeParse(value).error?.issues ?? [])
        context.addIssue({ code: "custom", message, path });
    })
    .optional();

export const optionsSchema = z.strictObject({
  dir: z
    .string()
    .min(1)
    .transform((dir) => resolve(dir)),
  container: z
    .strictObject({
      engine: z.enum(["docker", "podman"]).default("docker"),
      image: z.string().regex(/^\w\S*$/, "expected the name of an image"),
    })
    .optional(),
  credentials: perAgent(credentialsSchema),
  env: z.record(nameSchema, valueSchema).default({}),
  expose: z
    .array(
      z
        .string()
        .superRefine(passes(statSync))
        .transform((path) => ({ source: realpathSync(path), target: resolve(path) })),
    )
    .default([]),
  network: perAgent(networkSchema),
  desktop: desktopSchema.optional(),
  phone: phoneSchema.optional(),
  limits: limitsSchema.prefault({}),
});
export type Settings = z.output<typeof optionsSchema>;
