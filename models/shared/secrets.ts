// Servers, gateways and `fetch` all echo credentials in their errors.
import { unescape as percentDecode } from "node:querystring";
import { inspect } from "node:util";

/** Credentials that we have not been told of, known by their shape or by the words around them. */
const SECRET_SHAPED = new RegExp(
  [
    /(?<=\b(?:Bearer|Basic) )[\w.~+/=-]{12,}|\bsk-[\w*-]{8,}/,
    /(?<=(?:[-_]key|apikey|[-_]token|secret|authorization|cookie)\\?["']?(?::| ?=>?) ?\\?["']?)[\w.~+/=-]{12,}/,
    /(?<=Headers\.\w+: ")[\s\S]*?(?=" is an invalid header value)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gi",
);
const PIECE = /[a-z\d]{8,}/gi;
const LONGEST_PLACEHOLDER = 7;

/** The headers that clients set by themselves, whose values are common words and numbers. */
const PLAIN_HEADER = /^(accept|content-|user-agent$|x-stainless-|anthropic-(version|beta|dangerous))/i;

/** The values in a request that must not be shown: its credentials, query and headers. */
export function secretsIn(url: string, headers: Iterable<readonly [string, unknown]>): string[] {
  const { username, password, searchParams } = new URL(url);
  const values = [...headers].flatMap(([name, value]) =>
    typeof value === "string" && !PLAIN_HEADER.test(name) ? value : [],
  );
  // A key may be echoed without its scheme, and a cookie without its name.
  const parts = values.flatMap((value) =>
    value.split(/[\s;,=]+/).filter((part) => part.length > LONGEST_PLACEHOLDER),
  );
  const keys = values.map((value) => value.replace(/^(Bearer|Basic) /, ""));
  return [username, password, ...searchParams.values(), ...keys, ...parts];
}

/** What OpenAI's and Anthropic's clients have in common. */
export interface ApiClient {
  baseURL: string;
  apiKey?: string | null;
  buildRequest(options: { method: "get"; path: string }): Promise<{ url: string; req: { headers: Headers } }>;
}

/** Read at each failure, since a key that comes from a function changes. Nothing is sent. */
export async function secretsOf(client: ApiClient): Promise<string[]> {
  const built = await client.buildRequest({ method: "get", path: "/" }).catch(() => undefined);
  return secretsIn(built?.url ?? client.baseURL, [["key", client.apiKey], ...(built?.req.headers ?? [])]);
}

export function redact(text: string, secrets: readonly string[]): string {
  const spellings = secrets
    .map((secret) => secret.trim())
    .flatMap((secret) => [
      secret,
      percentDecode(secret),
      encodeURIComponent(secret),
      JSON.stringify(secret).slice(1, -1),
    ])
    .filter(Boolean);
  let result = text;
  // Longest first, as they may nest.
  for (const secret of [...new Set(spellings)].sort((a, b) => b.length - a.length)) {
    const literal = secret.replace(/\W/g, "\\$&");
    // Local servers take any key. One as short as "a" is masked only as a whole word.
    const pattern = secret.length > LONGEST_PLACEHOLDER ? literal : `(?<!\\w)${literal}(?!\\w)`;
    result = result.replace(new RegExp(pattern, "g"), "[redacted]");
  }
  // An echo may be shortened, or have a character escaped in the middle.
  const isPiece = (run: string): boolean =>
    secrets.some((secret) => /\d/.test(secret) && secret.includes(run));
  return result
    .replace(SECRET_SHAPED, "[redacted]")
    .replace(PIECE, (run) => (isPiece(run) ? "[redacted]" : run));
}

/** Whether logging `value` could show a secret. */
export function holdsSecret(value: unknown, secrets: readonly string[]): boolean {
  const printed = inspect(value, { depth: 10, maxStringLength: null });
  return redact(printed, secrets) !== printed;
}
