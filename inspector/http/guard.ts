import { isSameSecret } from "../../base/masking/same-secret.ts";

const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/;

/** Why a request is not from one of our own pages, if it is not. */
export function whyForeign({ headers, url }: Request, origins: readonly string[]): string | undefined {
  const host = (headers.get("host") ?? new URL(url).host).toLowerCase();
  const isLoopback = LOOPBACK.test(host);
  // A site that points its own name at 127.0.0.1 passes the origin check, but not this one.
  if (!isLoopback && !origins.some((each) => new URL(each).host === host)) {
    return "The inspector does not answer to this host name. Add its origin to the origins option.";
  }
  const origin = headers.get("origin");
  if (origin === null || origins.includes(origin) || (isLoopback && origin === `http://${host}`))
    return undefined;
  return "The inspector takes requests only from its own page.";
}

/** Only this header counts. A cookie would go to every port of the host, and a query into logs. */
export const hasToken = ({ headers }: Request, token: string): boolean =>
  isSameSecret(headers.get("authorization") ?? "", `Bearer ${token}`);
