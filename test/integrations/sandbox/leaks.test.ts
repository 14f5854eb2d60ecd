import { describe, expect, test } from "vitest";
import { needs, withSandbox } from "../../support/sandbox.ts";

const printing = needs("a credential that a program prints", "bwrap", "python3");
const credentials = {
  ODD: `zq1'zq2"zq3 \\zq4$é<zq5/`,
  LINES: "-----BEGIN KEY-----\nzq6MadeUpLine111\nzq7MadeUpLine222\n-----END KEY-----\n",
  URL: "postgres://app:zq8%40pass@db/main",
  JSON: '{"user":"reader","auth":{"password":"zq9 and more"}}',
  TOKEN: "zq0_made_up_ABCDEF123456",
};

describe.skipIf(!printing.there)(printing.title, () => {
  test("is masked in the spellings and parts of real programs", async () => {
    const { shell } = await withSandbox({ credentials });
    const python = (...values) =>
      `python3 -c 'import json, os, shlex, urllib.parse as u; e = os.environ; print(${values}, sep="\\n")'`;
    const output = await shell(
      [
        "env | sort; export -p; set | grep -E '^(ODD|LINES)='",
        'printf "%q\\n" "$ODD" "$LINES"; declare -p ODD; (set -x; : "$ODD" "$LINES"); echo $LINES',
        'echo "$URL" | cut -d: -f3',
        python("dict(e)", 'e["ODD"].encode()', "json.dumps(dict(e))", 'shlex.quote(e["ODD"])'),
        python('u.unquote(u.urlparse(e["URL"]).password)', 'json.loads(e["JSON"])'),
      ].join("\n"),
    );
    expect(output).toMatch(/^Exit code 0.*'user': 'reader'/s);
    expect(output.match(/.*zq\d.*/g)).toBeNull();
    const encoded = await shell('printf "me:$TOKEN" | base64; echo "$TOKEN" | base64');
    expect(encoded).toBe("Exit code 0.\nbWU6[credential TOKEN]\n[credential TOKEN]\n");
  });

  test("is masked in a text file that is sent, and keeps any other file from being sent", async () => {
    const { shell, use, agent } = await withSandbox({ credentials, definition: { messaging: {} } });
    await shell(`
      printf '\\xef\\xbb\\xbfkey=%s\\r\\n' "$TOKEN" > env.txt
      tar cf all.tar env.txt; iconv -t UTF-16 env.txt > wide.txt; printf 'a\\0\\xff' > clean.bin`);
    const results = [];
    for (const path of ["env.txt", "all.tar", "wide.txt", "clean.bin"])
      results.push(await use("send_file", { path, text: "Here." }));
    expect(results.map((result) => /has a label|was not sent/.exec(result)?.[0])).toEqual([
      "has a label",
      "was not sent",
      "was not sent",
      undefined,
    ]);
    const sent = (await agent.inbox()).flatMap(({ attachments }) => attachments);
    const files = await Promise.all(sent.map(async (file) => Buffer.from(await agent.open(file))));
    expect(files).toEqual([Buffer.from("\ufeffkey=[credential TOKEN]\r\n"), Buffer.from([97, 0, 255])]);
  });
});
