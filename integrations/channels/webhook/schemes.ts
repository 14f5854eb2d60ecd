import { createHash, createHmac, randomUUID } from "node:crypto";
import { isSameSecret } from "../../../base/masking/same-secret.ts";

interface Delivery {
  headers: Headers;
  body: Uint8Array;
  secrets: readonly string[];
  now: number;
  toleranceMs: number;
}

/** Gives the event's id if the delivery is authentic, and otherwise `undefined`. */
type Scheme = (delivery: Delivery) => string | undefined;

export const STANDARD_SECRET = /^(whsec_)?[A-Za-z0-9+/]{2,}={0,2}$/;

const github: Scheme = ({ headers, body, secrets }) => {
  const given = headers.get("x-hub-signature-256") ?? "";
  const sign = (secret: string) => `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
  if (!secrets.some((secret) => isSameSecret(given, sign(secret)))) return undefined;
  // GitHub signs only the body, so whoever replays one can choose its delivery id.
  return createHash("sha256").update(body).digest("hex");
};

const standard: Scheme = ({ headers, body, secrets, now, toleranceMs }) => {
  const id = headers.get("webhook-id");
  const timestamp = headers.get("webhook-timestamp") ?? "";
  if (!id || !/^\d+$/.test(timestamp)) return undefined;
  if (Math.abs(now - Number(timestamp) * 1000) > toleranceMs) return undefined;
  const expected = secrets.map((secret) => {
    const key = Buffer.from(secret.replace(/^whsec_/, ""), "base64");
    return `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64")}`;
  });
  const given = (headers.get("webhook-signature") ?? "").split(" ", 16);
  return given.some((signature) => expected.some((each) => isSameSecret(signature, each))) ? id : undefined;
};

const bearer: Scheme = ({ headers, secrets }) => {
  const token = /^bearer +(.+)$/i.exec(headers.get("authorization") ?? "")?.[1] ?? "";
  if (!secrets.some((secret) => isSameSecret(token, secret))) return undefined;
  return headers.get("idempotency-key") || randomUUID();
};

export const SCHEMES = { github, standard, bearer };
