/** @import { Row } from "../roster/summary.ts" */
import { titleOf, wordsFor } from "./format.js";

/** @typedef {Row & { struckAt?: number }} TreeRow `struckAt` is when this tab saw a cancel reach it. */
/** @typedef {ReadonlyMap<string | undefined, TreeRow>} Rows */
/** @typedef {{ row: TreeRow, open?: boolean, rails: boolean[], position: number, siblings: number }} TreeLine */

const { compare } = new Intl.Collator("en", { numeric: true });
/** @type {(a: Row, b: Row) => number} */
const inOrder = (a, b) => compare(a.kind, b.kind) || compare(titleOf(a), titleOf(b)) || compare(a.key, b.key);

/**
 * Other words that a person may search a status by.
 * @type {Record<string, string>}
 */
const SYNONYMS = { failed: "error", denied: "denial", provider: "error", approval: "to approve" };

/**
 * The agent's parent, that one's parent and so on, from the top down.
 * @param {Rows} rows
 * @param {string} key
 */
export function ancestorsOf(rows, key) {
  /** @type {TreeRow[]} */
  const line = [];
  for (let row = rows.get(rows.get(key)?.parent); row && !line.includes(row); row = rows.get(row.parent))
    line.unshift(row);
  return line;
}

/**
 * @param {Row} row
 * @param {string} search
 */
export function matches(row, search) {
  const { kind, name, task, status, trouble, tools, unserved } = row;
  const statuses = [status, trouble?.status ?? ""].flatMap((each) => [each, wordsFor(each), SYNONYMS[each]]);
  const text = [kind, name, task, ...statuses, trouble?.text, ...tools, unserved ? "no worker" : ""]
    .join(" ")
    .toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/**
 * The keys of the agents that have every word of a search, with those of their ancestors.
 * @param {Rows} rows
 * @param {string} search
 */
function matching(rows, search) {
  if (!search.trim()) return undefined;
  const keys = new Set();
  for (const row of rows.values()) {
    if (matches(row, search)) for (const { key } of [row, ...ancestorsOf(rows, row.key)]) keys.add(key);
  }
  return keys;
}

/**
 * The lines of the tree, from top to bottom. A search unfolds all that it finds.
 * @param {Rows} rows
 */
export function outline(rows, search = "", folded = new Set()) {
  const shown = matching(rows, search);
  /** @type {Map<string | undefined, TreeRow[]>} */
  const children = new Map();
  for (const row of rows.values()) {
    if (shown && !shown.has(row.key)) continue;
    // A publisher can name any parent, and a ring of them would have no top.
    const hasParent = rows.has(row.parent) && !ancestorsOf(rows, row.key).includes(row);
    const parent = hasParent ? row.parent : undefined;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent)?.push(row);
  }
  /** @type {TreeLine[]} */
  const lines = [];
  /**
   * @param {string | undefined} parent
   * @param {boolean[]} rails
   */
  function add(parent, rails) {
    const siblings = children.get(parent)?.sort(inOrder) ?? [];
    for (const [index, row] of siblings.entries()) {
      const open = children.has(row.key) ? Boolean(shown) || !folded.has(row.key) : undefined;
      // For each level, whether its line goes on below this row.
      const own = parent ? [...rails, index < siblings.length - 1] : [];
      lines.push({ row, open, rails: own, position: index + 1, siblings: siblings.length });
      if (open) add(row.key, own);
    }
  }
  add(undefined, []);
  return lines;
}
