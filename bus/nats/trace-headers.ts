import { Match, type MsgHdrs } from "nats";
import type { TraceHeaders } from "../bus.ts";
import { readTrace } from "../format.ts";

/** A message's trace context, in any letter case. One that is malformed or given twice counts as none. */
export function traceIn(message: { headers?: MsgHdrs | undefined }): TraceHeaders | undefined {
  try {
    // The client decodes a live message's headers here, and throws on any that it finds illegal.
    const { headers } = message;
    const [parent, another] = headers?.values("traceparent", Match.IgnoreCase) ?? [];
    if (parent === undefined || another !== undefined) return undefined;
    return readTrace(parent, headers?.values("tracestate", Match.IgnoreCase).join(","));
  } catch {
    return undefined;
  }
}
