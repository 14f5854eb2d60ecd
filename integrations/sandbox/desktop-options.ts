import { z } from "zod";
import { isLoopback } from "../transports/loopback.ts";

/** `true` takes every default. */
export type DesktopOptions =
  | boolean
  | {
      /** Of the screen, in pixels. Default: 1280 by 800. */
      width?: number;
      height?: number;
      /** The browser closes once it has gone unused this long. Its logins last. Default: 15 minutes. */
      idleMs?: number;
      /** For the browser and its screen together. Default: 2 GiB. */
      memoryBytes?: number;
      /**
       * The page on which a person takes over. It is served while the worker runs, but only from the first
       * `request_login` on if the definition's `tools` is a function. The browser's profile is copied for each login, so
       * that needs room on the disk.
       */
      login?: {
        /** Default: `127.0.0.1`. Any but a loopback address needs `publicUrl`. */
        host?: string;
        /** Default: a free one from 61000 up, which is the same after a restart. */
        port?: number;
        /** The HTTPS address of a reverse proxy that leads to this worker's fixed `port`. The proxy must strip its path. */
        publicUrl?: string;
        /** How long the link waits to be used. Default: 10 minutes. */
        linkMs?: number;
        /** How long the person then has. Default: 15 minutes. */
        controlMs?: number;
        /** Of the message with the link. Default: `normal`, which waits for the end of quiet hours. */
        urgency?: "normal" | "urgent";
      };
    };

const MINUTE = 60_000;

const time = (ms: number) =>
  z
    .int()
    .positive()
    .max(24 * 60 * MINUTE)
    .default(ms);
const pixels = (fallback: number) => z.int().min(500).max(4096).default(fallback);

function isFitForPasswords(given: string): boolean {
  if (!URL.canParse(given)) return false;
  const { protocol, hostname, search, hash, username } = new URL(given);
  const encrypted = protocol === "https:" || (protocol === "http:" && isLoopback(hostname));
  return encrypted && !search && !hash && !username;
}

const loginSchema = z
  .strictObject({
    host: z.string().min(1).default("127.0.0.1"),
    port: z.int().min(0).max(65_535).default(0),
    publicUrl: z
      .string()
      .refine(isFitForPasswords, "expected an https:// URL with no query, since passwords pass through it")
      .optional(),
    linkMs: time(10 * MINUTE),
    controlMs: time(15 * MINUTE),
    urgency: z.enum(["normal", "urgent"]).default("normal"),
  })
  .refine(({ host, publicUrl }) => publicUrl || isLoopback(host), {
    path: ["publicUrl"],
    error: "a host that is not loopback needs the address of an HTTPS proxy in front of it",
  })
  .refine(({ port, publicUrl }) => port > 0 || !publicUrl, {
    path: ["port"],
    error: "publicUrl needs a fixed port to lead to",
  });

const settingsSchema = z.strictObject({
  width: pixels(1280),
  height: pixels(800),
  idleMs: time(15 * MINUTE),
  memoryBytes: z
    .int()
    .min(2 ** 28)
    .default(2 ** 31),
  login: loginSchema.prefault({}),
});
export type DesktopConfig = z.output<typeof settingsSchema>;

// A union would report "invalid input", and not which field is wrong.
export const desktopSchema = z.preprocess(
  (given) => (given === true ? {} : given === false ? undefined : given),
  settingsSchema.optional(),
);
