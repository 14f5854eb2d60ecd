import { SafepointError } from "../../../base/error.ts";
import { readBody } from "../../channels/webhook/receiver.ts";
import { phoneNumberSchema } from "../../transports/phone-number.ts";
import type { CallOutcome, CallRef, CarrierLink } from "../carrier.ts";
import { TRANSFER } from "./line.ts";
import type { Settings } from "./options.ts";
import { BAD_SIGNATURE, isSigned } from "./signature.ts";
import { connect, dial, hangUp, reject } from "./twiml.ts";
import { type CallState, stateIn, WEBHOOKS, type Webhook } from "./urls.ts";

const MAX_BODY_BYTES = 64 * 1024;

/** The call ends when this many sessions in a row have failed, each within `HEALTHY_SECONDS`. */
const MAX_FAILURES = 4;
const HEALTHY_SECONDS = 30;

/** Twilio's error code for a WebSocket that it could not open. */
const NEVER_CONNECTED = "64102";

/** The statuses of a call that is over. */
const OUTCOMES = new Map<string | null, CallOutcome>([
  ["completed", "completed"],
  ["answered", "completed"],
  ["busy", "busy"],
  ["no-answer", "no-answer"],
  ["canceled", "no-answer"],
  ["failed", "failed"],
]);

export const refusal = (status: number, text: string): Response => new Response(`${text}\n`, { status });

interface Context {
  settings: Settings;
  link: CarrierLink;
}

/** Checks a request from Twilio, and answers it. It rejects if the link does. */
export async function receive(request: Request, context: Context): Promise<Response> {
  const { publicUrl, authToken, accountSid } = context.settings;
  const { pathname, search } = new URL(request.url);
  // A router may have taken the start of the path off.
  const name = WEBHOOKS.find((webhook) => pathname.endsWith(`/${webhook}`));
  if (!name) return refusal(404, "There is no webhook at this path. A phone number's is <publicUrl>/voice.");
  if (request.method !== "POST")
    return new Response("Use POST.\n", { status: 405, headers: { allow: "POST" } });
  if (request.bodyUsed)
    return refusal(500, "The body has been read. Mount the carrier before any body parser.");
  const body = await readBody(request, MAX_BODY_BYTES);
  if (body instanceof Response) return body;

  const form = new URLSearchParams(Buffer.from(body).toString());
  const signature = request.headers.get("x-twilio-signature");
  if (!isSigned(authToken, { url: `${publicUrl}/${name}${search}`, form, signature })) {
    return refusal(403, BAD_SIGNATURE);
  }
  if (form.get("AccountSid") !== accountSid) return refusal(403, "AccountSid is another account's.");
  const id = form.get("CallSid");
  if (!id) return refusal(400, "CallSid is missing.");

  if (name === "voice") {
    const reference = await context.link.incoming({
      id,
      from: form.get("From") ?? "",
      to: form.get("To") ?? "",
    });
    return reference === undefined ? reject() : connect(context.settings, { id, reference });
  }
  const state = stateIn(search);
  if (!state) return refusal(400, "The URL names no call. A phone number's webhook is <publicUrl>/voice.");
  if ((state.id ?? id) !== id) return refusal(403, "CallSid is another call's.");
  return proceed({ name, form, state, call: { id, reference: state.reference } }, context);
}

/** What a known call does next. */
async function proceed(
  {
    name,
    form,
    state,
    call,
  }: { name: Exclude<Webhook, "voice">; form: URLSearchParams; state: CallState; call: CallRef },
  { settings, link }: Context,
): Promise<Response> {
  const end = (outcome: CallOutcome) => link.ended(call, outcome).then(hangUp);
  const outcome = OUTCOMES.get(form.get("CallStatus"));
  if (outcome) return end(outcome);
  if (name === "status") return new Response(null, { status: 204 });
  if (name === "answered") return connect(settings, call);
  if (name === "transfer-ended") {
    return connect(settings, { ...call, transfer: OUTCOMES.get(form.get("DialCallStatus")) ?? "failed" });
  }

  if (form.get("SessionStatus") === "failed") {
    const failures = 1 + (Number(form.get("SessionDuration")) >= HEALTHY_SECONDS ? 0 : (state.failures ?? 0));
    const code = form.get("ErrorCode");
    const transfer = code === NEVER_CONNECTED ? state.transfer : undefined;
    if (failures < MAX_FAILURES) return connect(settings, { ...call, failures, transfer });
    const problem = `Call ${call.id} was ended: its connection to Twilio failed ${failures} times in a row (error ${code}).`;
    link.report(
      new SafepointError("channel_failed", `${problem} Check that WebSockets reach the carrier's upgrade.`),
    );
    return end("failed");
  }
  const handoff = form.get("HandoffData");
  if (!handoff?.startsWith(TRANSFER)) return end("completed");
  const to = phoneNumberSchema.safeParse(handoff.slice(TRANSFER.length));
  return to.success ? dial(settings, call, to.data) : connect(settings, { ...call, transfer: "failed" });
}
