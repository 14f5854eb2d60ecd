import { PassThrough, Writable } from "node:stream";

// biome-ignore lint/suspicious/noControlCharactersInRegex: it reads control sequences
const TOKEN = /\x1b\[(\??\d*)([A-Za-z])|./gsu;
const WIDE = /[\p{Script=Han}\p{Script=Hiragana}]/u;

/** Streams that behave as a small terminal does. It throws on any sequence that a chat has no need of. */
export function terminal({ columns = 100, rows = 24 } = {}) {
  const grid = [[]];
  let [x, y] = [0, 0];
  let marksPastes = false;

  function newLine() {
    [x, y] = [0, y + 1];
    grid[y] ??= [];
  }

  function obey([token, count, command]) {
    if (count === "?2004") marksPastes = command === "h";
    else if (command === "A") y = Math.max(y - Number(count), grid.length - rows, 0);
    else if (command === "G") x = Number(count) - 1;
    else if (command === "K" || command === "J") {
      grid[y].splice(x);
      if (command === "J") for (const row of grid.slice(y + 1)) row.length = 0;
    } else if (token === "\n") newLine();
    else if (/\p{Cc}/u.test(token)) throw new Error(`The terminal was sent ${JSON.stringify(token)}.`);
    else {
      const cells = WIDE.test(token) ? [token, ""] : [token];
      if (x + cells.length > columns) newLine();
      for (const cell of cells) grid[y][x++] = cell;
    }
  }

  const write = (chunk, _, done) => {
    for (const match of chunk.toString().matchAll(TOKEN)) if (match[2] !== "m") obey(match);
    done();
  };
  const output = Object.assign(new Writable({ write }), { isTTY: true, columns, rows });
  const input = Object.assign(new PassThrough(), { isTTY: true, setRawMode: (raw) => (input.isRaw = raw) });
  const lines = () => grid.map((row) => row.join("").trimEnd());
  return {
    input,
    output,
    type: (keys) => input.write(keys),
    paste: (text) => input.write(marksPastes ? `\x1b[200~${text}\x1b[201~` : text),
    marksPastes: () => marksPastes,
    /** All that it shows, with what has scrolled away. */
    text: () => lines().join("\n").trimEnd(),
    beforeCursor: () => grid[y].slice(0, x).join(""),
  };
}
