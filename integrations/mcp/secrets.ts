import { unescape as percentDecode } from "node:querystring";
import { Mask } from "../../base/masking/mask.ts";
import type { McpServerOptions } from "./options.ts";

/** Shorter values, such as "true" and "8080", turn up in ordinary text. */
const SHORTEST = 6;
const PLAIN_KEYS = /^(PATH|HOME|USER|SHELL|TMPDIR|LANG|LC_ALL|TZ|NODE_ENV|LOG_LEVEL|accept|user-agent)$/i;
const SECRET_KEYS = /key|token|secret|pass|pwd|auth(?!or$)|sig(?!n)|signature|cred|session|jwt|^(code|sid)$/i;

/** Hides the secrets that the server was given, since a server may repeat them in an error or a result. */
export function maskFor(options: McpServerOptions): Mask {
  const { unmasked = [] } = options;
  const given = Object.entries(("url" in options ? options.headers : options.env) ?? {});
  const secrets = given.flatMap(([key, value]) =>
    !value || PLAIN_KEYS.test(key) || unmasked.includes(key)
      ? []
      : inSetting(key, value, unmasked).map((part) => ({ key, part })),
  );
  if ("url" in options) {
    const url = new URL(options.url);
    const keysInPath = url.pathname.split("/").filter(({ length }) => length >= 20);
    const guessed = unmasked.includes("url") ? [] : [...inQuery(url, unmasked), ...keysInPath];
    secrets.push(...[...inLogin(url), ...guessed].map((part) => ({ key: "url", part })));
  }
  const kept = secrets.filter(({ part }) => part.trim().length >= SHORTEST);
  // By index, since one key may hold several.
  return new Mask(Object.fromEntries(kept.map(({ part }, index) => [index, part])), {
    label: (index) => `[hidden: ${kept[Number(index)]?.key}]`,
  });
}

function inSetting(key: string, value: string, unmasked: readonly string[]): string[] {
  const url = URL.parse(value);
  const cookies = /^cookie$/i.test(key) ? value.split(";").map((pair) => split(pair)[1].trim()) : [];
  return [
    value,
    value.replace(/^(Bearer|Basic|Token) +/i, ""),
    ...cookies.flatMap((cookie) => bothForms(cookie.replace(/^"(.*)"$/, "$1"))),
    ...(url ? [...inLogin(url), ...inQuery(url, unmasked)] : []),
  ];
}

/** A name with no password is a token. Node sends the pair as a Basic header. */
function inLogin({ username, password }: URL): string[] {
  if (!username && !password) return [];
  const basic = Buffer.from(percentDecode(`${username}:${password}`)).toString("base64");
  const token = !password || looksRandom(username) ? bothForms(username) : [];
  return [...token, ...bothForms(password), basic];
}

/** A query mostly holds settings, and hiding a word such as "production" would corrupt results. */
function inQuery({ search }: URL, unmasked: readonly string[]): string[] {
  return search
    .slice(1)
    .split("&")
    .flatMap((pair) => {
      const [typedKey, value] = split(pair);
      const key = percentDecode(typedKey);
      if (unmasked.includes(key) || !(SECRET_KEYS.test(key) || looksRandom(percentDecode(value)))) return [];
      return [...bothForms(value), percentDecode(value.replaceAll("+", " "))];
    });
}

/** An unbroken run of 16 characters that mixes letters with digits or is of mixed case, or else a UUID. */
const looksRandom = (value: string): boolean =>
  /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/i.test(value) ||
  (value.match(/[A-Za-z\d+/=]{16,}/g) ?? []).some(
    (run) => [/[a-z]/, /[A-Z]/, /\d/].filter((kind) => kind.test(run)).length >= 2,
  );

const bothForms = (typed: string): string[] => [typed, percentDecode(typed)];

function split(pair: string): [key: string, value: string] {
  const at = pair.indexOf("=");
  return [pair.slice(0, Math.max(at, 0)), pair.slice(at + 1)];
}
