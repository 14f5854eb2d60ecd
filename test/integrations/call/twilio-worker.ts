import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { onTestFinished } from "vitest";
import { messageOf } from "../../../base/error.ts";
import type { CallOutcome, CallRef, CarrierLink, Line } from "../../../integrations/call/carrier.ts";
import { type TwilioCarrierOptions, twilioCarrier } from "../../../integrations/call/index.ts";
import type { LineEvent } from "../../../machines/call/line-event.ts";

export const PUBLIC_URL = "https://agent.test/twilio";

/** A carrier in a server on a loopback port, with a link that records what it is told. */
export async function startWorker(options: Omit<TwilioCarrierOptions, "publicUrl">) {
  const carrier = twilioCarrier({ ...options, publicUrl: PUBLIC_URL });
  const stopping = new AbortController();
  const lines: { call: Parameters<CarrierLink["connected"]>[0]; line: Line; events: LineEvent[] }[] = [];
  const ended: (CallRef & { outcome: CallOutcome })[] = [];
  const reports: string[] = [];
  const link: CarrierLink = {
    signal: stopping.signal,
    incoming: async ({ from }) => `from ${from}`,
    connected(call, line) {
      const events: LineEvent[] = [];
      lines.push({ call, line, events });
      // The tests of whole calls cover progress.
      return (event) => void (event.type === "progress" || events.push(event));
    },
    ended: async (call, outcome) => void ended.push({ ...call, outcome }),
    report: (error) => void reports.push(messageOf(error)),
  };
  carrier.listen(link);

  const server = createServer(getRequestListener(carrier.fetch, { overrideGlobalObjects: false }));
  server.on("upgrade", (request, socket, head) => {
    if (!carrier.upgrade(request, socket, head)) socket.end("HTTP/1.1 418 Not the carrier's\r\n\r\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    stopping.abort();
    server.close();
    server.closeAllConnections();
  });
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    carrier,
    link,
    lines,
    ended,
    reports,
    stop: () => stopping.abort(),
    /** Where this worker gets a request for a public URL. */
    local: (url: string) => url.replace(/^\w+:\/\/agent\.test/, origin),
    /** The newest line. */
    get last() {
      const last = lines.at(-1);
      if (!last) throw new Error("No line has opened.");
      return last;
    },
  };
}
