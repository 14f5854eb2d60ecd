import fc from "fast-check";
import { expect, test } from "vitest";
import { Mask } from "../../base/masking/mask.ts";

async function through(mask, pieces) {
  const all = [];
  for await (const piece of mask.stream(pieces)) all.push(piece);
  return all;
}

test("a value is masked as it is, in JSON and in a URL", () => {
  const mask = new Mask({ KEY: 'a"b/(c)$&\n', LONGER: 'a"b/(c)$&more' });
  expect(mask.text('a"b/(c)$& a\\"b/(c)$& a%22b%2F(c)%24%26 a"b/(c)$&more')).toBe(
    "[credential KEY] [credential KEY] [credential KEY] [credential LONGER]",
  );
});

test.each(["a%20b/%2B%21", "a%20b%2F%2B%21", "a+b%2F%2B%21"])(
  "%s, as Python would spell it, is masked",
  (url) => {
    expect(new Mask({ KEY: "a b/+!" }).text(url)).toBe("[credential KEY]");
  },
);

test("a stream is masked as its whole would be, however it is cut", async () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength: 7 });
  await fc.assert(
    fc.asyncProperty(text(2), text(2), fc.array(text(0)), async (ONE, TWO, pieces) => {
      const mask = new Mask({ ONE, TWO });
      expect((await through(mask, pieces)).join("")).toBe(mask.text(pieces.join("")));
    }),
    { seed: 5, numRuns: 2000 },
  );
});

test("only what may be the start of a value is held back", async () => {
  expect(await through(new Mask({ KEY: "hunter2" }), ["line\n", "a hun", "t\n"])).toEqual([
    "line\n",
    "a ",
    "hunt\n",
  ]);
});

test.each([
  ["too long for a regular expression", "密".repeat(20_000)],
  ["with half of a surrogate pair", "pass\ud83dword"],
])("a value %s is masked", (_, KEY) => {
  const text = [KEY, KEY.toWellFormed(), encodeURIComponent(KEY.toWellFormed())].join(" ");
  expect(new Mask({ KEY }).text(text)).toBe("[credential KEY] [credential KEY] [credential KEY]");
});

test("where values overlap, the one that starts first is masked, and of those the longest", () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("a", "b"), minLength, maxLength });
  fc.assert(
    fc.property(fc.uniqueArray(text(1, 4), { minLength: 1 }), text(0, 30), (values, given) => {
      const mask = new Mask(Object.fromEntries(values.map((value) => [value, value])));
      const pattern = new RegExp(values.toSorted((a, b) => b.length - a.length).join("|"), "g");
      expect(mask.text(given)).toBe(given.replace(pattern, "[credential $&]"));
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("another mask's values are found too, across the pieces of a stream", async () => {
  const also = new Mask({ "secret:a": "code-918273" }, { label: (name) => name });
  const mask = new Mask({ KEY: "3abcdef" }, { also });
  let masked = "";
  for await (const piece of mask.stream(["x code-91", "8273", " 3abcdef"])) masked += piece;
  expect(masked).toBe("x secret:a [credential KEY]");
  expect(new Mask({}, { also }).json(["code-918273"])).toEqual(["secret:a"]);
});

const KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC/mAdeUp+0nly", "c2Vjb25kTGluZQ=="];
const KEY = ["-----BEGIN PRIVATE KEY-----", ...KEY_LINES, "-----END PRIVATE KEY-----", ""].join("\n");
const ACCOUNT = JSON.stringify({
  type: "service_account",
  project_id: "my-project-123456",
  private_key: KEY,
  client_email: "bot@my-project-123456.example.com",
  token_uri: "https://example.com/token",
  database: { url: "mysql://app:in-the-json@db/main", clientSecret: "plain words" },
});

test.each([
  ["a key", KEY, KEY_LINES, ["-----BEGIN PRIVATE KEY-----"]],
  ["a key with CRLF", KEY.replaceAll("\n", "\r\n"), KEY_LINES, []],
  ["a key on one line", KEY.replaceAll("\n", "\\n"), KEY_LINES, []],
  [
    "a URL",
    "postgres://reader:p%40ss%2Fword@db.example.com/main",
    ["p%40ss%2Fword", "p@ss/word"],
    ["reader", "db.example.com"],
  ],
  ["a URL with a raw password", "redis://:p@ss/word@cache:6379", ["p@ss/word"], ["cache:6379"]],
  ["a URL whose password is its user", "postgres://postgres:postgres@db", [], ["postgres"]],
  ["a URL with a stock password", "postgres://app:password@db", [], ["check(user.password)"]],
  [
    "a URL whose user is the token",
    "https://ghp_madeup0123456789:x-oauth-basic@host",
    ["ghp_madeup0123456789"],
    ["x-oauth-basic"],
  ],
  [
    "JSON with names",
    '{"auth":"oauth2","bucket":"shop_backups_2026_eu","file":"/srv/project/keys/v2","bot":"bot-12-madeup0123456789"}',
    ["bot-12-madeup0123456789"],
    ["oauth2", "shop_backups_2026_eu", "/srv/project/keys/v2"],
  ],
  [
    "a JSON Web Token",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJtYWRlLXVwIn0.madeUpSignature012345",
    ["eyJzdWIiOiJtYWRlLXVwIn0", "madeUpSignature012345"],
    ["eyJhbGciOiJIUzI1NiJ9.e30.other"],
  ],
  [
    "a URL with a token",
    "https://tok3nAsTheUserName@example.com/a?api_key=hunter22&page=second",
    ["tok3nAsTheUserName", "hunter22"],
    ["second"],
  ],
  [
    "JSON",
    ACCOUNT,
    [...KEY_LINES, "in-the-json", "plain words"],
    ["service_account", "my-project-123456", "https://example.com/token"],
  ],
  ["JSON in base64", btoa(ACCOUNT), [...KEY_LINES, "plain words"], ["service_account"]],
  ["a user and a password", "deploy:correct-horse", ["correct-horse"], ["deploy"]],
  ["a header", "Bearer abcDEF0123456789xyz", ["abcDEF0123456789xyz"], ["Bearer"]],
  [
    "a connection string",
    "Server=dbhost;User Id=reader;Password=Open$esame;",
    ["Open$esame"],
    ["dbhost", "reader"],
  ],
  [
    "a file of settings",
    "[default]\nregion = eu-north-1\naws_secret_access_key = madeUp/Secret\n",
    ["madeUp/Secret"],
    ["[default]", "eu-north-1"],
  ],
])("of %s, the secret parts are masked and the others are not", (_, KEY, secret, ordinary) => {
  const mask = new Mask({ KEY }, { withParts: true });
  expect(secret.map((part) => mask.text(`<${part}>`))).toEqual(secret.map(() => "<[credential KEY]>"));
  expect(ordinary.map((part) => mask.text(part))).toEqual(ordinary);
});

test("a value is masked in base64 wherever it starts, and however that is wrapped", () => {
  const value = fc.string({ minLength: 12, maxLength: 150 }).filter((text) => text.trim() === text);
  fc.assert(
    fc.property(value, fc.string(), fc.string(), (KEY, before, after) => {
      const mask = new Mask({ KEY });
      const left = (text) => mask.text(text).replaceAll("[credential KEY]", "").length;
      expect(left(btoa(before + KEY + after))).toBeLessThanOrEqual(
        btoa(before).length + btoa(after).length + 4,
      );
      expect(
        btoa(`${KEY}\n`)
          .match(/.{1,76}/g)
          .reduce((sum, line) => sum + left(line), 0),
      ).toBeLessThan(9);
    }),
    { seed: 3, numRuns: 300 },
  );
});
