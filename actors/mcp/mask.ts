import type { McpServerOptions } from "./options.ts";

export type Mask = (text: string) => string;

/** Shorter values, such as "true" and "8080", turn up in ordinary text. */
const SHORTEST = 6;
const PLAIN_KEYS = /^(PATH|HOME|USER|SHELL|TMPDIR|LANG|LC_ALL|TZ|NODE_ENV|LOG_LEVEL|accept|user-agent)$/i;

/** Hides the values that the server was given, since a server may repeat them in an error or a result. */
export function maskFor(options: McpServerOptions): Mask {
  const given = Object.entries(("url" in options ? options.headers : options.env) ?? {});
  const secrets = given.flatMap(([key, value]) => {
    if (!value || PLAIN_KEYS.test(key) || options.unmasked?.includes(key)) return [];
    const parts = [value, value.replace(/^(Bearer|Basic|Token) +/i, ""), URL.parse(value)?.password ?? ""];
    return parts.map((part) => ({ key, part }));
  });
  if ("url" in options) {
    const { password, searchParams, pathname } = new URL(options.url);
    const keysInPath = pathname.split("/").filter(({ length }) => length >= 20);
    secrets.push(
      ...[password, ...searchParams.values(), ...keysInPath].map((part) => ({ key: "url", part })),
    );
  }
  const keys = new Map(
    secrets
      .filter(({ part }) => part.length >= SHORTEST)
      .flatMap(({ key, part }) => spellingsOf(part).map((spelling) => [spelling, key] as const)),
  );
  if (keys.size === 0) return (text) => text;
  const longestFirst = [...keys.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(
    longestFirst.map((text) => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("|"),
    "g",
  );
  return (text) => text.replace(pattern, (found) => `[hidden: ${keys.get(found)}]`);
}

const spellingsOf = (value: string): string[] => [
  value,
  JSON.stringify(value).slice(1, -1),
  encodeURIComponent(value.toWellFormed()),
];
