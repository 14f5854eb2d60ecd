import type { LookupAddress } from "node:dns";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";
import { allows, names, type Rule } from "./allow-list.ts";

export type Resolve = (host: string) => Promise<LookupAddress[]>;

/** Where a connection may go, or why it may not. */
export type Verdict = { addresses: LookupAddress[] } | { refusal: string };

/** Any address of this machine counts as private, since the bus may listen on all of them. */
export function isPublic(address: string): boolean {
  const parsed = ipaddr.process(address);
  const own = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return parsed.range() === "unicast" && !own.some((each) => each.address === parsed.toString());
}

/** Only a host on the list is looked up, so that no data leaves in a query. One that is unknown has no addresses. */
export async function judge(
  { host, port }: { host: string; port: number },
  { rules, resolve }: { rules: readonly Rule[]; resolve: Resolve },
): Promise<Verdict> {
  if (!allows(rules, host, port)) return { refusal: `${host}:${port} is not on the sandbox's allow-list.` };
  const found = await resolve(host).catch(() => []);
  const addresses = found.filter(({ address }) => names(rules, address, port) || isPublic(address));
  return addresses.length > 0 || found.length === 0
    ? { addresses }
    : { refusal: `${host}:${port} is a private address, which the sandbox's allow-list does not name.` };
}
