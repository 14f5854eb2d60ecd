// The part to copy: an assistant that can phone, and the carrier's place in your server.
import type { Server } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { defineAgent, type Model } from "safepoint";
import { type Carrier, createPhone, type TwilioCarrier } from "safepoint/call";

export const BANK = "+18005550199";
const USER = "+12025550142";

export function defineAgents(carrier: Carrier, model: Model) {
  const phone = createPhone({
    carrier,
    mayDial: (number) => number === BANK,
    transferTo: { user: USER },
    limitMs: 15 * 60_000,
  });
  return [
    defineAgent({
      name: "assistant",
      instructions: "You make phone calls for your user, and tell them how each went.",
      model,
      tools: [phone.tool],
    }),
    defineAgent({
      name: "call",
      instructions:
        "Ask your user for any code, as a secret, and before you accept any offer. " +
        "If the other party needs the user in person, transfer the call.",
      model,
      plugins: [phone.plugin],
      messaging: {},
    }),
  ];
}

/** The carrier refuses any request that Twilio has not signed. */
export function mount(carrier: TwilioCarrier, server: Server): void {
  server.on("request", getRequestListener(carrier.fetch));
  server.on("upgrade", (request, socket, head) => carrier.upgrade(request, socket, head) || socket.destroy());
}
