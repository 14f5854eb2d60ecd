import { z } from "zod";
import type { PerAgent } from "../../actors/index.ts";

/** One phone for all agents, or a function that gives each its own. It is asked at each call, and may give none. */
export type PhoneOptions = PerAgent<Phone | undefined>;

/** An Android emulator, version 7 or later, that an adb server on this machine knows. */
interface Phone {
  /** As `adb devices` lists it, such as `emulator-5554`. No other device is ever used. */
  serial: string;
  /** The adb program that started the server, since adb stops a server of another version. Default: `adb`, on the PATH. */
  adb?: string | undefined;
  /** The port of the adb server, which must be running. Default: 5037. */
  port?: number | undefined;
}

const SERIAL = "expected a serial from `adb devices`, such as emulator-5554";

export const deviceSchema = z.strictObject({
  serial: z.string(SERIAL).regex(/^[\w[][!-~]*$/, SERIAL),
  adb: z.string().min(1).default("adb"),
  port: z.int().min(1).max(65_535).default(5037),
});

/** `phoneTools` checks it against `deviceSchema`: a value at once, and a function's result at each call. */
export const phoneSchema = z.custom<PhoneOptions>();
