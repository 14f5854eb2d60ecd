import type { Client } from "@modelcontextprotocol/client";
import type { Clock } from "../../base/clock.ts";
import { sleep } from "../../base/clock.ts";
import { retryMs } from "../channels/retry.ts";

/** A subscription that lasts this long has worked, even if a proxy then cuts it. */
const STEADY_MS = 5000;

interface Watch {
  clock: Clock;
  /** Stops the renewals. The subscription itself ends with the link. */
  signal: AbortSignal;
  onChange(): void;
}

/** Calls `onChange` whenever the server's tools may have changed. It never rejects. */
export async function watchTools(client: Client, { clock, signal, onChange }: Watch): Promise<void> {
  client.setNotificationHandler("notifications/tools/list_changed", onChange);
  // A legacy server announces changes unasked, and a modern one only to a subscriber.
  if (client.getProtocolEra() !== "modern" || !client.getServerCapabilities()?.tools?.listChanged) return;
  for (let failures = 0; !signal.aborted; ) {
    const since = clock.now();
    try {
      const subscription = await client.listen({ toolsListChanged: true });
      if (!subscription.honoredFilter.toolsListChanged) return await subscription.close();
      // Changes before this subscription began were missed, so list the tools again.
      onChange();
      await subscription.closed;
      if (clock.now() - since >= STEADY_MS) failures = 0;
    } catch {
      // Calls may work all the same, and the list is still read again when it expires.
    }
    await sleep(clock, retryMs(++failures), signal).catch(() => {});
  }
}
