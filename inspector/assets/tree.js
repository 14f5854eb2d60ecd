/** @import { Row } from "../roster/summary.ts" */
/** @import { Rows, TreeLine } from "./forest.js" */
import { ancestorsOf, matches, outline } from "./forest.js";
import { counted, duration, titleOf } from "./format.js";
import { focus } from "./keys.js";
import { classes, html, Tag, useLayoutEffect, useMemo, useSize, useState } from "./ui.js";

const ROW = 46;
const SPARE_ROWS = 4;
const FLASH_MS = 2500;

/** Without a worker, none of these goes on. */
const ACTIVE = new Set([
  "thinking",
  "tool-running",
  "provider",
  "stopping",
  "approval",
  "question",
  "waiting",
]);

/**
 * Only the rows in view are in the document. Focus stays on the tree, which names its active row.
 * @param {{ rows: Rows, partial?: boolean, selected?: string, select: (key: string) => void }} props
 */
export function Tree({ rows, partial, selected, select }) {
  const [search, setSearch] = useState("");
  const [folded, setFolded] = useState(new Set());
  const [top, setTop] = useState(0);
  const [ref, { height }] = useSize();
  const lines = useMemo(() => outline(rows, search, folded), [rows, search, folded]);
  const current = lines.findIndex(({ row }) => row.key === selected);

  useLayoutEffect(() => {
    const tree = ref.current;
    if (!tree || current < 0) return;
    tree.scrollTop = Math.min(
      Math.max(tree.scrollTop, (current + 1) * ROW - tree.clientHeight),
      current * ROW,
    );
  }, [selected, current < 0]);

  /**
   * @param {string | undefined} key
   * @param {boolean | undefined} isFolded
   */
  function fold(key, isFolded) {
    setFolded((old) => new Set(isFolded ? [...old, key] : [...old].filter((each) => each !== key)));
  }
  /** @param {number} index */
  function go(index) {
    const line = lines[Math.min(Math.max(index, 0), lines.length - 1)];
    if (line) select(line.row.key);
  }
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const { open, row } = lines[current] ?? {};
    const page = Math.floor(height / ROW);
    const action = {
      ArrowDown: () => go(current + 1),
      ArrowUp: () => go(current - 1),
      PageDown: () => go(current + page),
      PageUp: () => go(current - page),
      Home: () => go(0),
      End: () => go(lines.length),
      ArrowRight: () => (open ? go(current + 1) : fold(selected, false)),
      ArrowLeft: () =>
        open ? fold(selected, true) : row?.parent && rows.has(row.parent) && select(row.parent),
    }[event.key];
    // With Alt or Command, the arrows are the browser's Back and Forward.
    if (!action || event.altKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
  /** @param {KeyboardEvent} event */
  function onSearchKey(event) {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    go(lines.findIndex(({ row }) => matches(row, search)));
    focus("tree");
  }

  const count = Math.ceil(height / ROW) + 2 * SPARE_ROWS;
  const first = Math.max(Math.min(Math.floor(top / ROW) - SPARE_ROWS, lines.length - count), 0);
  const indexes = lines.slice(first, first + count).map((_, offset) => first + offset);
  if (current >= 0 && !indexes.includes(current)) indexes.push(current);

  return html`<nav class="agents" aria-label="Agents">
    <div class="search">
      <input id="search" type="search" aria-label="Search the agents" placeholder="Search name, task, status or tool"
        autocomplete="off" value=${search} onInput=${(event) => setSearch(event.target.value)} onKeyDown=${onSearchKey} />
      <kbd>/</kbd>
    </div>
    <div id="tree" role="tree" aria-label="Agents" tabindex="0" ref=${ref} onKeyDown=${onKeyDown}
      aria-activedescendant=${current < 0 ? undefined : `row-${current}`} onScroll=${(event) => setTop(event.target.scrollTop)}>
      <div role="none" style=${{ height: `${lines.length * ROW}px` }}>
        ${indexes.map(
          (index) => html`<${Line} key=${lines[index]?.row.key} ...${lines[index]} index=${index} rows=${rows}
            isSelected=${index === current} select=${select} fold=${fold} />`,
        )}
      </div>
    </div>
    ${search && lines.length === 0 && html`<p class="note">No agent matches.</p>`}
    ${partial && html`<p class="note">The bus has more agents than these. Any that has news is shown.</p>`}
  </nav>`;
}

/**
 * How long the cancel took to come here from the agent at which it began.
 * @param {Rows} rows
 * @param {Row} row
 */
function travelOf(rows, { key, cancelledAt }) {
  if (cancelledAt === undefined) return undefined;
  let origin;
  for (const each of ancestorsOf(rows, key).reverse()) {
    if (each.cancelledAt === undefined || each.cancelledAt > cancelledAt) break;
    origin = each.cancelledAt;
  }
  return origin !== undefined && `reached in ${duration(cancelledAt - origin)}`;
}

/** @param {Row} row */
function doingOf({ status, trouble, tool, stopping, draft, tasks, unserved }) {
  if (status === trouble?.status) return trouble.text;
  if (tool) return [tool.name, stopping ? "still running" : tool.progress].filter(Boolean).join(" · ");
  return draft || (tasks > 0 && counted(tasks, "task")) || (unserved && "no worker");
}

/**
 * @param {TreeLine & {
 *   rows: Rows,
 *   index: number,
 *   isSelected: boolean,
 *   select: (key: string) => void,
 *   fold: (key: string, isFolded?: boolean) => void,
 * }} props
 */
function Line({ row, rows, open, rails, position, siblings, index, isSelected, select, fold }) {
  const status = row.unserved && ACTIVE.has(row.status) ? "no worker" : row.status;
  const isStruck = Date.now() - (row.struckAt ?? 0) < FLASH_MS;
  const doing = (status === "halted" && travelOf(rows, row)) || doingOf(row);
  /** @param {Event} event */
  function onFold(event) {
    event.stopPropagation();
    fold(row.key, open);
  }
  return html`<div id=${`row-${index}`} role="treeitem" class=${classes("row", isStruck && "struck")} data-tone=${status}
    aria-level=${rails.length + 1} aria-posinset=${position} aria-setsize=${siblings} aria-expanded=${open}
    aria-selected=${isSelected} style=${{ top: `${index * ROW}px`, "--depth": rails.length }} onClick=${() => select(row.key)}>
    ${rails.map((goesOn, level) => html`<i class=${classes("rail", goesOn && "on", level === rails.length - 1 && "elbow")} />`)}
    <span class=${classes("knot", open && "open")} onClick=${open === undefined ? undefined : onFold}>
      <i class="dot" />${open === false && html`<i class="more" aria-hidden="true">+</i>`}
    </span>
    <span class="words"><b>${titleOf(row)}</b><small title=${doing || undefined}>${row.kind}${doing && ` · ${doing}`}</small></span>
    ${status !== "idle" && html`<${Tag} tone=${status}>${status === "tool-running" ? "tool" : status}<//>`}
  </div>`;
}
