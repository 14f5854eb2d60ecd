// A program may print only part of a credential: one line of a key, the password of a URL, or a field of some JSON.
// Its other parts, such as a host or a user's name, are ordinary words, and to mask them would garble other output.

import { unescape as decodePercents } from "node:querystring";
import { textIn } from "../text.ts";

const SHORTEST_PART = 6;
const DEEPEST = 4;

const SECRET_NAME = /(pass(word|wd|phrase)?|pwd|secret|token|key|auth|credentials?|sig(nature)?)$/i;
/** A password may hold an "@" or a "/" that nobody has escaped. */
const URL_PASSWORD = /\/\/[^\s:/@]*:(\S+)@/g;
/** `name=value` and `name: value`, as in a query, a connection string or a file of settings. */
const FIELD = /(?<![\w.-])([\w.-]+)[ \t]*(?:=|:[ \t])[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s;&]+))/g;

/** Stock values of passwords and of fields such as `auth`. They are no secret, and code is full of them. */
const STOCK_VALUE =
  /^(password|passwd|secret|changeme|example|default|testing|develop(ment)?|docker|postgres(ql)?|mariadb|mongodb|rabbitmq|elastic|minioadmin|bearer|oauth2?|x-oauth-basic|api_?key|required|(en|dis)abled)$/i;

/** Short words in lower case, as in a host, a bucket or a path. */
const NAME = /^\/?[a-z]+([-_/]([a-z]{1,15}|[a-z\d]{1,10}))+$/;

/** It names only the algorithm, so other tokens start with it too. */
const JWT_HEADER = /\beyJ[\w-]+(?=\.eyJ)/g;

/** Long, with letters and digits, and no name of anything: so a key or a token. */
const looksRandom = (word: string): boolean =>
  word.length >= 16 && /^[\w+/=-]+$/.test(word) && /[a-z]/i.test(word) && /\d/.test(word) && !NAME.test(word);

function fieldsOfJson(text: string): [string, string][] | undefined {
  const fields: [string, string][] = [];
  if (!/^[[{]/.test(text)) return undefined;
  try {
    JSON.parse(text, (name, value) => void (typeof value === "string" && fields.push([name, value])));
    return fields;
  } catch {
    return undefined;
  }
}

function partsOfText(text: string): string[] {
  const lines = text.split(/\r?\n|\\n/).map((line) => line.trim());
  const fields = [...text.matchAll(FIELD)].filter(([, name = ""]) => SECRET_NAME.test(name));
  const passwords = [...text.matchAll(URL_PASSWORD), ...text.matchAll(/^[\w.@+-]+:(?!\/\/)(\S+)$/g)]
    // As in postgres://postgres:postgres@db.
    .flatMap(([, password = ""]) => (text.split(password).length > 2 ? [] : password));
  const encoded = [...passwords, ...fields.map((field) => field.slice(2).join(""))];
  return [
    ...(lines.length > 1
      ? lines.filter((line) => /^[\w+/][\w+/=-]{7,}$/.test(line) && /[A-Z\d]/.test(line.slice(1)))
      : []),
    ...encoded.flatMap((part) => [part, decodePercents(part)]),
    ...text
      .replace(JWT_HEADER, "")
      .split(text.includes("://") ? /[^\w+=-]/ : /[^\w+/=-]/)
      .filter(looksRandom),
  ];
}

/** What a credential holds that is given in base64, as a key file often is. */
function decoded(text: string): string[] {
  const inside = /^[\w+/-]{16,}={0,2}$/.test(text) && textIn(Buffer.from(text, "base64"))?.trim();
  return inside && !/[^\P{Cc}\s]/u.test(inside) ? [inside] : [];
}

export function secretPartsOf(value: string, depth = 0): string[] {
  if (depth === DEEPEST) return [];
  const fields = fieldsOfJson(value);
  const wholes =
    fields?.flatMap(([name, text]) => (SECRET_NAME.test(name) || looksRandom(text) ? text : [])) ??
    decoded(value);
  const inner = (fields?.map(([, text]) => text) ?? wholes).flatMap((text) =>
    secretPartsOf(text.trim(), depth + 1),
  );
  const parts = [...wholes, ...inner, ...(fields ? [] : partsOfText(value))].map((part) => part.trim());
  return [...new Set(parts)].filter(
    (part) => part.length >= SHORTEST_PART && part !== value && !STOCK_VALUE.test(part),
  );
}
