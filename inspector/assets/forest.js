import { titleOf } from "./format.js";

const { compare } = new Intl.Collator("en", { numeric: true });
const inOrder = (a, b) => compare(a.kind, b.kind) || compare(titleOf(a), titleOf(b)) || compare(a.key, b.key);

export function statusOf({ problem, parked, approvals, state, ended, halted, tasks }) {
  if (problem) return "unreadable";
  if (parked) return "parked";
  if (approvals) return "approval";
  if (state !== "idle") return state ?? "reading";
  if (ended === "done") return "done";
  if (halted && !tasks) return "halted";
  return ended ?? (tasks ? "waiting" : "idle");
}

/** The agent's parent, that one's parent and so on, from the top down. */
export function ancestorsOf(rows, key) {
  const line = [];
  for (let row = rows.get(rows.get(key)?.parent); row && !line.includes(row); row = rows.get(row.parent))
    line.unshift(row);
  return line;
}

export function matches(row, search) {
  const text = `${row.kind} ${row.name} ${row.task ?? ""} ${statusOf(row)}`.toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

/** The keys of the agents that have every word of a search, with those of their ancestors. */
function matching(rows, search) {
  if (!search.trim()) return undefined;
  const keys = new Set();
  for (const row of rows.values()) {
    if (matches(row, search)) for (const { key } of [row, ...ancestorsOf(rows, row.key)]) keys.add(key);
  }
  return keys;
}

/** The lines of the tree, from top to bottom. A search unfolds all that it finds. */
export function outline(rows, search = "", folded = new Set()) {
  const shown = matching(rows, search);
  const children = new Map();
  for (const row of rows.values()) {
    if (shown && !shown.has(row.key)) continue;
    // A publisher can name any parent, and a ring of them would have no top.
    const hasParent = rows.has(row.parent) && !ancestorsOf(rows, row.key).includes(row);
    const parent = hasParent ? row.parent : undefined;
    if (!children.has(parent)) children.set(parent, []);
    children.get(parent).push(row);
  }
  const lines = [];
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
