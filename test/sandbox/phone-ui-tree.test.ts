import { expect, test } from "vitest";
import { Mask } from "../../base/masking/mask.ts";
import { describeWindow } from "../../sandbox/phone/ui-tree.ts";

const DEFAULTS = {
  text: "",
  "resource-id": "",
  class: "android.widget.TextView",
  package: "com.shop",
  "content-desc": "",
  clickable: false,
  enabled: true,
  password: false,
  bounds: "[0,0][100,40]",
};

function node(given, ...children) {
  const attributes = Object.entries({ ...DEFAULTS, ...given }).map(([name, value]) => `${name}="${value}"`);
  return `<node ${attributes.join(" ")}${children.length > 0 ? `>${children.join("")}</node>` : " />"}`;
}

const dump = (...nodes) =>
  `<?xml version='1.0' encoding='UTF-8' standalone='yes' ?><hierarchy rotation="0">${nodes.join("")}</hierarchy>\n`;

const describe = (xml, { credentials = {}, ...options } = {}) =>
  describeWindow(xml, { mask: new Mask(credentials), offset: 0, chars: 16_000, ...options });

test("lists what says something or can be used, and leaves out bare layout", () => {
  const row = node(
    {
      class: "android.widget.LinearLayout",
      clickable: true,
      "resource-id": "com.shop:id/row",
      bounds: "[0,100][1080,201]",
    },
    node({}, node({ text: "007" })),
    node({
      class: "android.widget.Switch",
      "content-desc": "Gift",
      checkable: true,
      checked: false,
      enabled: false,
    }),
  );
  expect(describe(dump(node({}, row, node({ text: "Off screen", bounds: "[0,0][0,0]" }))))).toBe(
    [
      "App: com.shop",
      "LinearLayout id=row (540,150) clickable",
      ' TextView "007" (50,20)',
      ' Switch desc="Gift" (50,20) unchecked disabled',
    ].join("\n"),
  );
});

test("shows that there is a password field, and nothing of what it holds", () => {
  const field = node({
    class: "android.widget.EditText",
    password: true,
    text: "hunter2",
    "content-desc": "hunter2",
  });
  expect(describe(dump(field))).toBe("App: com.shop\nEditText (50,20) password");
});

test("decodes text once, and keeps each element to a line", () => {
  const text = " &quot;a&quot;&#10;&#128512; &amp;lt; >";
  expect(describe(dump(node({ text, "resource-id": "x&#10;Button" })))).toBe(
    'App: com.shop\nTextView " \\"a\\"\\n😀 &lt; >" id="x\\nButton" (50,20)',
  );
});

test("cuts a long text through neither a credential nor a word", () => {
  const cut = (end) =>
    describe(dump(node({ text: "字".repeat(990) + end })), {
      credentials: { KEY: "open sesame now please" },
    });
  expect(cut("open sesame now please")).toMatch(/字"… \(50,20\)$/);
  expect(cut("a 493817493817")).toMatch(/字a "… \(50,20\)$/);
  expect(cut("123456789😀")).toMatch(/字123456789"… \(50,20\)$/);
});

test("gives a long screen in pages that together hold each element once", () => {
  const texts = Array.from({ length: 40 }, (_, index) => `item${index}`);
  const xml = dump(node({}, ...texts.map((text) => node({ text }))));
  const pages = [];
  for (let offset = 0; offset >= 0; offset = Number(/from offset (\d+)/.exec(pages.at(-1))?.[1]))
    pages.push(describe(xml, { offset, chars: 200 }));
  expect(pages.join().match(/item\d+/g)).toEqual(texts);
  expect(Math.max(...pages.map(({ length }) => length))).toBeLessThan(260);
  expect(describe(xml, { offset: 40 })).toBe("(The screen has only 40 elements.)");
});

test("reads a tree as deep as a web page's", () => {
  const deep = Array.from({ length: 300 }).reduce((inner) => node({}, inner), node({ text: "Deep" }));
  expect(describe(dump(deep))).toContain('"Deep"');
});

test("suggests a screenshot when there is nothing to read", () => {
  expect(describe(dump(node({})))).toMatch(/no elements.*screenshot/);
  expect(() => describe("Killed")).toThrow(/cannot be read.*screenshot/);
});
