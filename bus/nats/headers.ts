import { Match, type MsgHdrs } from "nats";
import type { TraceHeaders } from "../../base/trace.ts";
import { readTrace } from "../../base/trace.ts";

interface Headed {
  headers?: MsgHdrs | undefined;
}

/** The client decodes a live message's headers when they are first read, and throws on any that it finds illegal. */
export function headersOf(message: Headed): MsgHdrs | undefined {
  try {
    return message.headers;
  } catch {
    return undefined;
  }
}

/** A message's trace context, in any letter case. One that is malformed or given twice counts as none. */
export function traceIn(message: Headed): TraceHeaders | undefined {
  const headers = headersOf(message);
  const [parent, another] = headers?.values("traceparent", Match.IgnoreCase) ?? [];
  if (parent === undefined || another !== undefined) return undefined;
  return readTrace(parent, headers?.values("tracestate", Match.IgnoreCase).join(","));
}
