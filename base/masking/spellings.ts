// How ordinary programs print a text. Most of these are the same for a plain token.

const hex = (code: number, digits: number): string => code.toString(16).padStart(digits, "0");
const backslashed = (text: string, marks: RegExp): string => text.replace(marks, "\\$&");
const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);
const unicodeEscaped = (text: string, marks: RegExp): string =>
  text.replace(marks, (mark) => `\\u${hex(mark.charCodeAt(0), 4)}`);

/** JavaScript's, Python's, Go's and PHP's, and JSON within JSON. */
function inJsons(text: string): string[] {
  const json = inJson(text);
  const ascii = unicodeEscaped(json, /[^ -~]/g);
  return [json, ascii, unicodeEscaped(json, /[<>&]/g), backslashed(ascii, /\//g), inJson(json)];
}

/** Libraries differ in what they escape. */
function inUrls(text: string): string[] {
  const loose = encodeURIComponent(text);
  const strict = loose.replace(/[!'()*]/g, (mark) => `%${hex(mark.charCodeAt(0), 2).toUpperCase()}`);
  return [
    ...[loose, strict].flatMap((url) => [url, url.replaceAll("%2F", "/"), url.replaceAll("%20", "+")]),
    `${new URLSearchParams({ "": text })}`.slice(1),
  ];
}

/** By `set -x`, `export -p`, `printf %q` and `shlex.quote`. Bash leaves out the empty quotes around a quote. */
const inShells = (text: string): string[] => [
  text.replaceAll("'", "'\\''"),
  text.replaceAll("'", "'\\''").replace(/^'|'$/g, ""),
  text.replaceAll("'", `'"'"'`),
  backslashed(text, /[\\"$`]/g),
  backslashed(text, /[ !"$&'()*,;<>?[\\\]^`{|}]|^[#~]/g),
];

/** Python's `repr` of a string and of bytes, which is also how Node and bash's `$'…'` write one. */
function inLiterals(text: string): string[] {
  const bytes = Buffer.from(text).toString("latin1");
  return [/\\/g, /[\\']/g].flatMap((marks) => {
    const literal = (each: string): string => backslashed(each, marks).replace(/[\n\r\t]/g, inJson);
    return [literal(text), literal(bytes).replace(/[^ -~]/g, (byte) => `\\x${hex(byte.charCodeAt(0), 2)}`)];
  });
}

/** A shorter piece of base64 could turn up by chance. */
const SHORTEST_BASE64 = 8;

/** Alone, as `base64` and `openssl` wrap it, and within a longer text, such as the `user:password` of HTTP. */
function inBase64(text: string): string[] {
  const bytes = Buffer.byteLength(text);
  const alone = [text, `${text}\n`].map((each) => Buffer.from(each).toString("base64"));
  const lines = alone.flatMap((each) => [/.{1,76}/g, /.{1,64}/g].flatMap((line) => each.match(line) ?? []));
  // Three bytes make four characters, so the text can start in three ways. Those at its edges depend on its neighbours.
  const within = [0, 1, 2].flatMap((before) =>
    (["base64", "base64url"] as const).map((encoding) =>
      Buffer.from(" ".repeat(before) + text)
        .toString(encoding)
        .slice(Math.ceil((before * 4) / 3), Math.floor(((before + bytes) * 4) / 3)),
    ),
  );
  return [...alone, ...lines, ...within].filter((each) => each.replace(/=+$/, "").length >= SHORTEST_BASE64);
}

export function spellingsOf(value: string): string[] {
  // Half of a surrogate pair stays as it is in memory, and is replaced on its way to a program.
  const whole = value.toWellFormed();
  const encoded = [inJsons, inUrls, inShells, inLiterals, inBase64].flatMap((spell) => spell(whole));
  return [value, inJson(value), whole, ...encoded];
}
