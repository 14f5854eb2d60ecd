import { xml } from "../../transports/twilio-api.ts";
import { FIXED_ATTRIBUTES, type Settings } from "./options.ts";
import { type CallState, relayUrl, webhookUrl } from "./urls.ts";

function element(name: string, attributes: Record<string, unknown>, content = ""): string {
  const written = Object.entries(attributes)
    .filter(([, value]) => value !== undefined && value !== null)
    .map(([key, value]) => ` ${key}="${xml(String(value)).replaceAll('"', "&quot;")}"`);
  return `<${name}${written.join("")}>${content}</${name}>`;
}

const twiml = (verb: string): Response =>
  new Response(`<Response>${verb}</Response>`, { headers: { "content-type": "text/xml; charset=utf-8" } });

export const reject = (): Response => twiml("<Reject/>");

export const hangUp = (): Response => twiml("<Hangup/>");

export function connect({ publicUrl, language, voice, attributes }: Settings, state: CallState): Response {
  const url = relayUrl(publicUrl, state);
  const relay = element("ConversationRelay", { url, language, voice, ...attributes, ...FIXED_ATTRIBUTES });
  return twiml(element("Connect", { action: webhookUrl(publicUrl, "session-ended", state) }, relay));
}

export function dial({ publicUrl, from }: Settings, state: CallState, to: string): Response {
  const action = webhookUrl(publicUrl, "transfer-ended", state);
  return twiml(element("Dial", { action, callerId: from }, element("Number", {}, xml(to))));
}
