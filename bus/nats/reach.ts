import { setTimeout as sleep } from "node:timers/promises";
import { ErrorCode } from "nats";
import { SafepointError } from "../../base/error.ts";
import { DEFAULT_API_PREFIX } from "./client-options.ts";
import { API, apiCodeOf, codeOf } from "./errors.ts";
import type { Streams } from "./streams.ts";

/** A leaf node that has just started needs a moment to reach its hub. */
const TRIES = { count: 8, everyMs: 200 };

/** Rejects if JetStream should be on other servers, and none of them has it. Other faults are left to later requests. */
export async function checkReach(
  streams: Streams,
  { domain }: { domain?: string | undefined },
): Promise<void> {
  if (!streams.isRemote) return;
  const request = `STREAM.INFO.${streams.layout.stream("shared", "*.*")}`;
  const isAbsent = (error: unknown): boolean =>
    codeOf(error) === ErrorCode.NoResponders || apiCodeOf(error) === API.notEnabled;
  for (let left = TRIES.count; left > 0; left--) {
    if (!(await streams.api(request).then(() => false, isAbsent))) return;
    await sleep(TRIES.everyMs);
  }
  if (streams.apiPrefix === DEFAULT_API_PREFIX) throw withoutJetStream();
  const remedy = domain
    ? "Check the domain option of natsBus, whose letter case counts, and that a leaf node has reached its hub."
    : "Check the apiPrefix option of natsBus, and that this account imports it.";
  throw new SafepointError("bus_failed", `No JetStream answers at ${streams.apiPrefix}. ${remedy}`);
}

function withoutJetStream(): SafepointError {
  const remedy = "Start it with -js. If it is a leaf node, give natsBus the hub's JetStream domain.";
  return new SafepointError("bus_failed", `The NATS server runs without JetStream. ${remedy}`);
}
