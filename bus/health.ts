import { z } from "zod";
import { kindSchema } from "../base/address.ts";
import { within } from "../base/clock.ts";
import { messageOf } from "../base/error.ts";
import { explain } from "../base/validation.ts";
import type { BusConnection } from "./bus.ts";

/** One thing that is wrong. The message names the cause and, where there is one, the remedy. */
export interface HealthReason {
  code:
    | "closed"
    | "bus_unreachable"
    | "bus_full"
    | "bus_failed"
    | "worker_stalled"
    | "no_worker"
    | "channel_failed"
    | "invalid_request";
  message: string;
  /** The kind that it is about, with `worker_stalled` and `no_worker`. */
  kind?: string;
}

/** What `runtime.health()` finds. It is `ok` if there are no reasons. */
export interface Health {
  ok: boolean;
  reasons: HealthReason[];
}

/** The options of `runtime.health()`. */
export interface HealthOptions {
  /** Each of these must have a running worker, in any process. */
  kinds?: readonly string[];
}

/** It leaves a busy process time to answer within two seconds. */
const DEADLINE_MS = 1500;

const optionsSchema = z.strictObject({ kinds: z.array(kindSchema).nullish() }).nullish();

/** What runs beside the kinds, such as a channel. */
export interface Service {
  problem(): HealthReason | undefined;
}

interface Parts {
  bus: BusConnection;
  isClosed: boolean;
  /** Its kinds, once it has handed them over to the runtime that replaces it. Its services have then stopped too. */
  handedOver: readonly string[] | undefined;
  services: readonly Service[];
}

/** It never rejects. A check that has not ended by the deadline counts as a bus that does not answer. */
export async function checkHealth(options: HealthOptions | undefined, parts: Parts): Promise<Health> {
  const { bus, isClosed, handedOver, services } = parts;
  if (isClosed) return healthOf([{ code: "closed", message: "The runtime is closed, or is closing." }]);
  const { data, error } = optionsSchema.safeParse(options);
  if (error) return healthOf([{ code: "invalid_request", message: `Bad request. ${explain(error)}` }]);

  const reasons = handedOver ? [] : services.flatMap(({ problem }) => problem() ?? []);
  const kinds = [...new Set([...(data?.kinds ?? []), ...(handedOver ?? [])])];
  const checks = [bus.problems(), ...kinds.map((kind) => checkServed(bus, kind))].map((check) =>
    check.catch((error: unknown) => [reasonFor(error)]).then((found) => reasons.push(...found)),
  );
  if (!(await within(DEADLINE_MS, Promise.all(checks))))
    reasons.push({ code: "bus_unreachable", message: `The bus did not answer in ${DEADLINE_MS} ms.` });
  return healthOf(reasons);
}

async function checkServed(bus: BusConnection, kind: string): Promise<HealthReason[]> {
  if (await bus.isServed(kind)) return [];
  return [{ code: "no_worker", kind, message: `No worker is serving the kind "${kind}". Start one.` }];
}

/** A failure of the bus, as a reason. */
export function reasonFor(error: unknown): HealthReason {
  const { code } = Object(error);
  const isKnown = code === "bus_unreachable" || code === "bus_full";
  return { code: isKnown ? code : "bus_failed", message: messageOf(error) };
}

/** One fault can fail several checks, and is given once. */
function healthOf(found: readonly HealthReason[]): Health {
  const seen = new Set<string>();
  const reasons = found.filter(({ code, message }) => {
    const key = code.startsWith("bus_") ? code : message;
    return !seen.has(key) && seen.add(key);
  });
  return { ok: reasons.length === 0, reasons };
}
