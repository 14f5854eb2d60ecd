import type { Client as SdkClient, Transport } from "@modelcontextprotocol/client";
import { VERSION } from "../../base/version.ts";
import type { Era, Link } from "./link.ts";
import { Client, UNTIMED } from "./sdk.ts";

const REVISION = "2026-07-28";

/**
 * Starts the link, and resolves with a client in the first of its eras that the server takes. The SDK's own
 * negotiation would give up on a legacy server that answers `server/discover` with a 403, a 500 or no JSON.
 */
export async function handshake(link: Link, discoverMs: number): Promise<SdkClient> {
  const { onclose } = link;
  let transport: Transport | undefined;
  let closed = false;
  link.onmessage = (message) => transport?.onmessage?.(message);
  link.onclose = () => {
    closed = true;
    onclose?.();
    transport?.onclose?.();
  };
  await link.start();
  let refusal: unknown = new Error("The connection was closed.");
  for (const era of link.eras) {
    if (closed) break;
    const client = clientFor(era);
    transport = borrow(link);
    try {
      await client.connect(transport, {
        timeout: era === "modern" ? Math.min(discoverMs, UNTIMED) : UNTIMED,
      });
      return client;
    } catch (error) {
      // Prefer this error, as it says more: even a modern server names its revisions when it refuses `initialize`.
      if (era === "legacy") refusal = error;
    }
  }
  throw refusal;
}

function clientFor(era: Era): SdkClient {
  const client = new Client(
    { name: "safepoint", version: VERSION },
    { versionNegotiation: { mode: era === "modern" ? { pin: REVISION } : "legacy" } },
  );
  // We read these ourselves: the SDK would refuse a whole list for one odd tool, and a whole result for one odd part.
  // It calls this method experimental, so a later release may lack it.
  for (const method of ["tools/list", "tools/call"]) client.acceptResultType?.(method, "complete");
  return client;
}

/** A client closes its transport when its handshake fails, but the next era needs the link. */
const borrow = (link: Link): Transport => ({
  hasPerRequestStream: link.hasPerRequestStream,
  start: async () => {},
  close: async () => {},
  send: (message, options) => link.send(message, options),
  setProtocolVersion: (version) => link.setProtocolVersion?.(version),
});
