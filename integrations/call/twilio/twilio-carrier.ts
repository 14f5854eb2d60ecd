import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { WebSocketServer } from "ws";
import { SafepointError } from "../../../base/error.ts";
import { readOptions } from "../../../base/validation.ts";
import { importPeer } from "../../../models/shared/peers.ts";
import { type Account, create, failedWith, write } from "../../transports/twilio-api.ts";
import type { Carrier, CarrierLink } from "../carrier.ts";
import { MAX_FRAME_BYTES, RelayLine } from "./line.ts";
import { optionsSchema, type TwilioCarrierOptions } from "./options.ts";
import { BAD_SIGNATURE, isSigned } from "./signature.ts";
import { relayUrl, stateIn, webhookUrl } from "./urls.ts";
import { receive, refusal } from "./webhooks.ts";

/** A carrier that you mount in your own server, at its `publicUrl`. */
export interface TwilioCarrier extends Carrier {
  /**
   * Answers Twilio's webhooks, whose bodies must be unread. It never rejects. The answer is 403 for a wrong signature,
   * account or call, 413 for a body over 64 KiB, and 503 while no runtime takes calls.
   */
  fetch(request: Request): Promise<Response>;
  /** For a Node server's `upgrade` event. It returns false, and leaves the socket alone, if the path is not its own. */
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean;
}

const REQUEST_MS = 15_000;

/** Twilio's error code for a change to a call that is over. */
const NOT_IN_PROGRESS = 21220;

const UNAVAILABLE = "No runtime is taking calls here.";

function refuseUpgrade(socket: Duplex, status: number, text: string): void {
  const headers = `connection: close\r\ncontent-type: text/plain\r\ncontent-length: ${Buffer.byteLength(text)}`;
  socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${text}`, () =>
    socket.destroy(),
  );
}

/**
 * Phone calls through Twilio ConversationRelay. It needs the package `ws`, and opens no port.
 *
 * After a lost connection, Twilio keeps the call, connects again and replays up to 500 events. If Twilio gives up, the
 * carrier starts a new session, and it hangs up when four in a row have each failed within 30 seconds.
 *
 * @example
 * const carrier = twilioCarrier({ accountSid, authToken, from, publicUrl: "https://example.com/twilio" });
 * app.all("/twilio/*", (context) => carrier.fetch(context.req.raw));
 * server.on("upgrade", (request, socket, head) => carrier.upgrade(request, socket, head) || socket.destroy());
 */
export function twilioCarrier(options: TwilioCarrierOptions): TwilioCarrier {
  const settings = readOptions("twilioCarrier", optionsSchema, options);
  const { accountSid, authToken, apiKey, baseUrl, from, publicUrl } = settings;
  const account: Account = {
    accountSid,
    baseUrl,
    apiKeySid: apiKey?.sid,
    authToken: apiKey?.secret ?? authToken,
  };
  const relayPath = new URL(relayUrl(publicUrl)).pathname;

  /** The runtimes that take calls, each with its lines. The newest gets the requests. */
  const listeners = new Map<CarrierLink, Set<RelayLine>>();
  const newest = () => [...listeners.keys()].at(-1);

  let loading: Promise<WebSocketServer> | undefined;
  const sockets = () => {
    loading ??= importPeer("ws").then(
      ({ WebSocketServer }) =>
        new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_FRAME_BYTES }),
    );
    return loading;
  };

  async function accept(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const search = request.url?.slice(relayPath.length) ?? "";
    const signature = request.headers["x-twilio-signature"];
    if (!isSigned(authToken, { url: relayUrl(publicUrl) + search, signature })) {
      return refuseUpgrade(socket, 403, BAD_SIGNATURE);
    }
    const state = stateIn(search);
    if (!state?.id) return refuseUpgrade(socket, 400, "The URL names no call.");
    const call = { ...state, id: state.id };
    // `listen` has reported a failure to load.
    const server = await sockets().catch(() => undefined);
    const link = newest();
    if (!link || !server) return refuseUpgrade(socket, 503, UNAVAILABLE);
    server.handleUpgrade(request, socket, head, (client) => {
      const line = new RelayLine(client, { accountSid, link, call });
      listeners.get(link)?.add(line);
      client.on("close", () => listeners.get(link)?.delete(line));
    });
  }

  return {
    listen(link) {
      if (link.signal.aborted || listeners.has(link)) return;
      const lines = new Set<RelayLine>();
      listeners.set(link, lines);
      sockets().catch((error) => link.report(error));
      link.signal.addEventListener("abort", () => {
        listeners.delete(link);
        for (const line of lines) line.release();
      });
    },

    async dial({ to, reference, limitMs }) {
      // Without `ws`, someone would answer and hear nothing.
      await sockets();
      // Twilio fetches the TwiML, so that it can name the call and a signature covers that name.
      const fields = {
        From: from,
        Url: webhookUrl(publicUrl, "answered", { reference }),
        StatusCallback: webhookUrl(publicUrl, "status", { reference }),
        TimeLimit: String(Math.max(1, Math.ceil(limitMs / 1000))),
      };
      return create(account, {
        resource: "Calls",
        fields,
        address: to,
        signal: AbortSignal.timeout(REQUEST_MS),
      });
    },

    async hangUp(id) {
      if (!/^CA[\da-f]{32}$/i.test(id)) {
        throw new SafepointError(
          "invalid_request",
          "The id of a Twilio call is CA and 32 hexadecimal digits.",
        );
      }
      const signal = AbortSignal.timeout(REQUEST_MS);
      await write(account, { resource: `Calls/${id}`, fields: { Status: "completed" }, signal }).catch(
        (error) => {
          if (!failedWith(error, NOT_IN_PROGRESS)) throw error;
        },
      );
    },

    async fetch(request) {
      const link = newest();
      if (!link) return refusal(503, UNAVAILABLE);
      try {
        return await receive(request, { settings, link });
      } catch (error) {
        link.report(error);
        return refusal(503, "The worker failed. Try again.");
      }
    },

    upgrade(request, socket, head) {
      if (request.url?.split("?")[0] !== relayPath) return false;
      socket.on("error", () => socket.destroy());
      void accept(request, socket, head).catch((error) => {
        socket.destroy();
        newest()?.report(error);
      });
      return true;
    },
  };
}
