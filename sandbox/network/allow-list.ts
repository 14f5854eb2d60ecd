import { isIP } from "node:net";

/** One entry of an allow-list. Its host is as `hostOf` gives it, or `*`, or `*.` and a domain. */
export interface Rule {
  host: string;
  ports: readonly number[];
}

const WEB_PORTS = [80, 443];

/** `URL` takes each of these: a list, quotes or a leading dot as a name, and a padded number as octal. */
const MISTYPED = /[*,;"']|^\.|^(\d+\.)*0\d[\d.]*$/;

/** A host in its one spelling: lower case, Punycode, no final dot, and an address in its shortest form. */
export const hostOf = (text: string): string =>
  new URL(`http://${text}`).hostname.replace(/\.$/, "").replace(/^\[(.*)\]$/, "$1");

/** Reads `example.com`, `*.example.com`, `*` or an address, with a port or as a URL with no path. */
export function readRule(entry: string): Rule {
  const text = isIP(entry.trim()) === 6 ? `[${entry.trim()}]` : entry.trim();
  const [, scheme, host = "", port] =
    /^(?:(https?):\/\/)?(\[.+\]|[^\s/:@?#]+)(?::(\d+))?\/?$/i.exec(text) ?? [];
  const [, wildcard = "", name = ""] = /^(\*\.|\*$)?(.*)$/.exec(host) ?? [];
  const named = !MISTYPED.test(name) && URL.canParse(`http://${name}`);
  if (!(named || host === "*") || (port && !(Number(port) >= 1 && Number(port) <= 65535))) {
    throw new Error(
      `${JSON.stringify(entry)} is not a host. Write example.com, *.example.com, * or 10.0.0.5:8080, with no path`,
    );
  }
  const ports = port ? [Number(port)] : scheme ? [scheme.toLowerCase() === "http" ? 80 : 443] : WEB_PORTS;
  return { host: wildcard + (named ? hostOf(name) : ""), ports };
}

export const allows = (rules: readonly Rule[], host: string, port: number): boolean =>
  rules.some(
    (rule) =>
      rule.ports.includes(port) &&
      (rule.host === host || (rule.host.startsWith("*") && host.endsWith(rule.host.slice(1)))),
  );

/** Whether an address stands in the list itself. A wildcard does not name it, nor does a name that leads to it. */
export const names = (rules: readonly Rule[], address: string, port: number): boolean =>
  rules.some(
    ({ host, ports }) =>
      ports.includes(port) &&
      (host === address || (host === "localhost" && ["127.0.0.1", "::1"].includes(address))),
  );
