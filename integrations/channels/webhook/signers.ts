import { randomBytes } from "node:crypto";
import { z } from "zod";
import { callOption, readOptions } from "../../../base/validation.ts";
import { type SCHEMES, STANDARD_SECRET } from "./schemes.ts";

export type Secret = string | readonly string[] | undefined;

/** The parts of a request that can name its tenant before its body is trusted. */
export type TenantOf = (request: { url: URL; headers: Headers }) => string | null | undefined;

/** Whose secrets a request must prove. */
export type SignerOf = (request: Request) => Promise<{ tenant?: string; secrets: readonly string[] }>;

type Scheme = keyof typeof SCHEMES;

const secretSchema = z.string("expected a secret; is its variable set?").regex(/\S/, "must not be empty");

function readSecrets(scheme: Scheme, secret: unknown): string[] {
  const schema = z
    .array(secretSchema)
    .min(1)
    .refine(
      (all) => scheme !== "standard" || all.every((each) => STANDARD_SECRET.test(each)),
      'expected "whsec_" and base64, as the sender shows it',
    );
  return readOptions("webhookChannel", z.object({ secret: schema }), { secret: [secret].flat() }).secret;
}

/** A `/` would make one tenant's agents pass for another's. */
const TENANT = /^[^/\p{Cc}]{1,256}$/u;

export function signersOf(options: {
  scheme: Scheme;
  secret: Secret | ((tenant: string) => Secret | null | Promise<Secret | null>);
  tenant?: TenantOf | undefined;
}): SignerOf {
  const { scheme, secret, tenant: tenantOf } = options;
  if (typeof secret !== "function") {
    const secrets = readSecrets(scheme, secret);
    return async () => ({ secrets });
  }
  // An unknown tenant's request is checked like any other, and fails in the same way.
  const nobody = { secrets: [randomBytes(32).toString("base64")] };
  return async ({ url, headers }) => {
    const tenant = await callOption("the tenant function of a webhook", () =>
      tenantOf?.({ url: new URL(url), headers }),
    );
    if (typeof tenant !== "string" || !TENANT.test(tenant)) return nobody;
    const given = await callOption("the secret function of a webhook", () => secret(tenant));
    // A lookup in a plain object finds a function for a name such as "constructor".
    const isKnown = (typeof given === "string" || Array.isArray(given)) && given.length > 0;
    return isKnown ? { tenant, secrets: readSecrets(scheme, given) } : nobody;
  };
}
