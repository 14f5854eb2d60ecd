import { parseMarkdown, stringifyMarkdown } from "chat";
import { expect, test } from "vitest";
import { fenced, messagesOf, plainly } from "../../../integrations/chat/markdown.ts";

const render = (markdown) =>
  messagesOf(markdown, { limit: 1900, parse: parseMarkdown, render: stringifyMarkdown }).map((message) =>
    stringifyMarkdown(message).trim(),
  );

test.each([
  "# Title\n\n**Bold**, *slanted* and `code`.",
  "1. One\n2. Two",
  "```ts\nimport x from '@types/node'; // <!-- a < b\n```",
  "<https://example.com/@ann?a=1>",
])("formatting is kept: %j", (markdown) => expect(render(markdown)).toEqual([markdown]));

test.each([
  "@everyone @HERE a@everyone @ann",
  "<!channel> <!subteam^S1> <@U123> <@&1> <at>Ann</at>",
  "&commat;everyone &lt;!channel&gt; \\@everyone",
  "`@everyone <!channel> <@U1>`\n\n```@everyone\n<!here>\n```",
  "[@everyone](https://example.com/@everyone) ![@here](x)",
  "[Ann](tg://user?id=1) [a][@everyone]\n\n[@everyone]: tg://user?id=1",
  "| @here |\n|-|\n| <!here> |\n\n> - <at>@ann</at>",
])("nobody is pinged by %j", (markdown) => {
  expect(render(markdown).join()).not.toMatch(/@(everyone|here|ann)|<(!|@|at)|\]\(tg:|\]: tg:/i);
});

test("a link shows where it leads, and an image is not loaded", () => {
  expect(render("[bank.com](https://evil.test/) ![logo](https://evil.test/?q=1)")).toEqual([
    "bank.com (<https://evil.test/>) logo (<https://evil.test/?q=1>)",
  ]);
});

test("long code stays code, and a long list keeps its numbers", () => {
  const lines = Array.from({ length: 400 }, (_, n) => `${n + 1}. step ${n + 1}`);
  const [code, list] = [render(fenced(lines.join("\n"))), render(lines.join("\n"))];
  expect([...code, ...list].filter((message) => message.length > 2000)).toEqual([]);
  expect(code.filter((message) => !/^```.*```$/s.test(message))).toEqual([]);
  for (const messages of [code, list]) expect(messages.join("\n").match(/\d+\. step \d+/g)).toEqual(lines);
});

test("text that is too long or too deep to parse still goes out", () => {
  for (const markdown of ["word ".repeat(8000), `${">".repeat(6000)} word`])
    expect(render(markdown).join(" ").match(/word/g)).toEqual(markdown.match(/word/g));
});

test("code cannot end its block, and a card's text has no markup", () => {
  expect(parseMarkdown(fenced("```\n# No")).children).toMatchObject([{ type: "code", value: "```\n# No" }]);
  expect(plainly("<!channel> *Zoë* [a](http://b) @here")).toBe("!channel Zoë a (http b) here");
});
