import { z } from "zod";

/** The sender's trace context, in the W3C headers that carry it. */
export interface TraceHeaders {
  traceparent: string;
  tracestate?: string | undefined;
}

/** A span, as the W3C headers name it. */
export const traceSchema = z.object({ traceparent: z.string(), tracestate: z.string().optional() });

const TRACEPARENT = /^(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?$/;

const TRACESTATE = /^[\t -~]{1,512}$/;

/** Checks W3C trace context. A bad `traceparent` gives nothing, and a bad or long `tracestate` is left out. */
export function readTrace(parent: string, tracestate = ""): TraceHeaders | undefined {
  const [, version, ids, more] = TRACEPARENT.exec(parent) ?? [];
  // Only a later version may have more fields.
  if (!ids || (version === "00" && more)) return undefined;
  return { traceparent: `00-${ids}`, ...(TRACESTATE.test(tracestate) && { tracestate }) };
}
