import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { messageOf } from "../../base/error.ts";
import type { Call, Plan } from "./call.ts";
import { isPhoneNumber } from "./network.ts";
import { parseTwiml } from "./twiml.ts";

/** Twilio's default limit on a call, which is also the most that an account may ask for by default. */
export const LONGEST_CALL_SECONDS = 4 * 60 * 60;

interface Service {
  account: { accountSid: string; authToken: string; from: string };
  apiKey: { sid: string; secret: string };
  calls: ReadonlyMap<string, Call>;
  problems: string[];
  place(plan: Plan): Call;
}

type Answer = { status: number } & ({ sid: string } | { code: number; message: string });

/** Answers a request to the Calls resource. */
export async function serveCalls(request: IncomingMessage, service: Service): Promise<Answer> {
  const { account, apiKey, calls, problems, place } = service;
  const refuse = (status: number, code: number, message: string): Answer => {
    problems.push(`A request was refused with error ${code}: ${message}`);
    return { status, code, message };
  };
  const logins = [`${account.accountSid}:${account.authToken}`, `${apiKey.sid}:${apiKey.secret}`];
  if (!logins.some((login) => request.headers.authorization === `Basic ${btoa(login)}`)) {
    return refuse(401, 20003, "Authenticate");
  }
  const [, owner, id] =
    /^\/2010-04-01\/Accounts\/(\w+)\/Calls(?:\/(\w+))?\.json$/.exec(request.url ?? "") ?? [];
  const call = calls.get(id ?? "");
  if (owner !== account.accountSid || (id && !call)) return refuse(404, 20404, "The resource was not found");
  if (request.method !== "POST") return refuse(405, 20004, "Method not allowed");
  const form = Object.fromEntries(new URLSearchParams(await text(request)));

  if (call) {
    if (form.Status !== "completed") return refuse(400, 20001, "The stand-in only takes Status=completed");
    // No fault of the client's: the other party may have hung up a moment ago.
    if (call.isOver)
      return { status: 400, code: 21220, message: "Call is not in-progress. Cannot redirect." };
    call.end(call.status === "ringing" ? "canceled" : "completed");
    return { status: 200, sid: call.id };
  }

  const { To: to = "", From: from, Url: url, Twiml, StatusCallback: statusCallback } = form;
  const limitSeconds = Number(form.TimeLimit ?? LONGEST_CALL_SECONDS);
  if (!isPhoneNumber(to)) return refuse(400, 21211, "Invalid 'To' phone number");
  if (from !== account.from)
    return refuse(400, 21210, "The 'From' phone number is not verified for your account");
  if (url ? !URL.canParse(url) : !Twiml) return refuse(400, 21205, "A valid Url or Twiml is required");
  if (statusCallback && !URL.canParse(statusCallback)) return refuse(400, 21609, "Invalid StatusCallback");
  if (Twiml && Twiml.length > 4000) return refuse(400, 32018, "Twiml is over 4000 characters");
  if (!Number.isInteger(limitSeconds) || limitSeconds < 1 || limitSeconds > LONGEST_CALL_SECONDS) {
    return refuse(400, 13216, "Invalid TimeLimit");
  }
  try {
    const twiml = Twiml ? parseTwiml(Twiml) : undefined;
    const plan = { from, to, url, twiml, statusCallback, limitSeconds, ringSeconds: 60, place };
    return { status: 201, sid: place({ ...plan, direction: "outbound-api" }).id };
  } catch (error) {
    return refuse(400, 12100, messageOf(error));
  }
}
