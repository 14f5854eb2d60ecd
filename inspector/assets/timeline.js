/** @import { View } from "../http/protocol.ts" */
/** @import { ComponentChildren } from "preact" */
/** @import { Box } from "./scale.js" */
/** @import { GoTo } from "./view.js" */
import { clock, counted, duration, wordsFor } from "./format.js";
import { pack, scaleOf } from "./scale.js";
import { classes, html, useSize } from "./ui.js";

/** @typedef {View["timeline"]} Drawn */
/** @typedef {Box & { row: number, x: (step: number) => number, goTo: GoTo, tabindex: number }} Placed */

const LANES = { thinking: "Thinking", tools: "Tools", side: "Side sessions", agents: "Sub-agents" };
const WIDTHS = [15, 30, 60, 150, 400];
const ROW = 24;
const MOST_ROWS = 5;
const CHIP = 250;
const TICKS_APART = 110;

/**
 * @param {object} props
 * @param {View} props.view
 * @param {boolean} props.isLive
 * @param {number} props.width
 * @param {(steps: number) => void} props.setWidth
 * @param {GoTo} props.goTo
 * @param {ComponentChildren} props.children
 */
export function Timeline({ view, isLive, width: steps, setWidth, goTo, children }) {
  const [ref, { width }] = useSize();
  const { timeline } = view;
  const x = scaleOf(view, width);
  /** @type {(by: number, name: string, sign: string) => ComponentChildren} */
  const zoom = (by, name, sign) => {
    const next = WIDTHS[WIDTHS.indexOf(steps) + by];
    return html`<button type="button" class="quiet" aria-label=${name} disabled=${!next} onClick=${() => next && setWidth(next)}>${sign}</button>`;
  };
  /** @type {[lane: string, title: string, Item: typeof Arrival | typeof Bar, boxes: Box[]][]} */
  const lanes = [
    ["events", "Events", Arrival, arrivalBoxes(timeline.arrivals, x, width)],
    ...Object.entries(LANES).map(([lane, title]) => {
      const spans = timeline.spans.filter((span) => span.lane === lane);
      const boxes = spans.map((span) => ({
        span,
        left: x(span.from),
        width: x(span.to ?? Infinity) - x(span.from),
      }));
      return /** @type {[string, string, typeof Bar, Box[]]} */ ([lane, title, Bar, boxes]);
    }),
  ];
  return html`<section class="card timeline" aria-label="Timeline">
    <header>
      <h2>Timeline</h2>
      <span>${counted(timeline.times.length, "step")}, pauses compressed${timeline.omitted > 0 && `; ${timeline.omitted} items left out`}</span>
      ${zoom(1, "Zoom out", "−")}${zoom(-1, "Zoom in", "+")}
    </header>
    <div class="scroller"><div class="lanes">
      <div class="grid" ref=${ref}>
        ${ticksOf(timeline, x, width).map(({ left, at }) => html`<time style=${{ left: `${left}px` }}>${clock(at)}</time>`)}
        <i class=${classes("cursor", !isLive && "pinned")} style=${{ left: `${x(view.step)}px` }} />
      </div>
      ${lanes.map(([lane, title, Item, all]) => {
        if (all.length === 0 && (lane === "side" || lane === "agents")) return null;
        const { boxes, rows } = pack(all, MOST_ROWS);
        return html`<div key=${lane} class="lane" data-lane=${lane} role="group" aria-label=${title}>
          <h3>${title}</h3>
          <div style=${{ height: `${rows * ROW}px` }} onKeyDown=${moveAlong}>
            ${boxes.map((box, index) => html`<${Item} ...${box} x=${x} goTo=${goTo} tabindex=${index ? -1 : 0} />`)}
          </div>
        </div>`;
      })}
    </div></div>
    ${children}
  </section>`;
}

/**
 * A lane is one stop for Tab, and the arrows move within it.
 * @param {{ key: string, target: Element }} event
 */
function moveAlong({ key, target }) {
  const next = { ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling }[key];
  if (next instanceof HTMLElement) next.focus();
}

/**
 * @param {Drawn} timeline
 * @param {Placed["x"]} x
 * @param {number} width
 */
function ticksOf({ start, times }, x, width) {
  /** @type {{ left: number, at: number }[]} */
  const ticks = [];
  for (const [index, at] of times.entries()) {
    const left = x(start + index);
    const last = ticks.at(-1);
    const isNew =
      !last || (left - last.left >= TICKS_APART && Math.floor(at / 1000) !== Math.floor(last.at / 1000));
    if (isNew && left < width - 56) ticks.push({ left, at });
  }
  return ticks;
}

/**
 * A chip is as wide as the next ones leave room for, in the rows that there are.
 * @param {Drawn["arrivals"]} arrivals
 * @param {Placed["x"]} x
 * @param {number} width
 */
function arrivalBoxes(arrivals, x, width) {
  return arrivals.map((arrival, index) => {
    const left = x(arrival.step);
    const crowding = arrivals[index + 3];
    const room = (crowding ? x(crowding.step) : width) - left;
    return { arrival, left, width: Math.max(Math.min(CHIP, room), 6) };
  });
}

/** @param {Box & { row: number }} box */
const placed = ({ left, width, row }) => ({
  left: `${left}px`,
  width: `${Math.max(width - 2, 3)}px`,
  top: `${row * ROW}px`,
});

/** @param {Placed & { arrival: Drawn["arrivals"][number] }} props */
function Arrival({
  arrival: { step, source, text, strategy, rule, verdict, outcome },
  goTo,
  tabindex,
  ...box
}) {
  const isHalt = text === undefined && strategy === "cancel";
  const chosen = isHalt ? "halt" : verdict && verdict !== "failed" ? verdict : strategy;
  const why =
    rule !== "router" && rule !== "triage"
      ? rule
      : verdict === "failed"
        ? "router failed"
        : verdict
          ? "router"
          : "no verdict";
  const title = `${chosen} (${why}) from ${source}${text ? `: ${text}` : ""}${outcome ? ` [${outcome}]` : ""}`;
  return html`<button type="button" class="arrival" data-tone=${chosen} style=${placed(box)} tabindex=${tabindex}
    title=${title} aria-label=${title} onClick=${() => goTo(step)}>
    ${box.width > 30 && html`<b>${chosen}</b><small>${why}</small><span>${text ?? `from ${source}`}</span>`}
  </button>`;
}

/** @param {Placed & { span: Drawn["spans"][number] }} props */
function Bar({
  span: { lane, label, detail, from, to, detached, asked, status, ms },
  x,
  goTo,
  tabindex,
  ...box
}) {
  const ending = [
    status && status !== "ok" && wordsFor(status),
    to === undefined ? !status && "running" : duration(ms ?? 0),
  ]
    .filter(Boolean)
    .join(" · ");
  const title = [label, ending, detached !== undefined && "as a task", detail].filter(Boolean).join(", ");
  const hatched = detached ?? asked?.step;
  const style = {
    ...placed(box),
    "--detached": hatched === undefined ? "100%" : `${x(hatched) - box.left}px`,
  };
  // The lane's own name says what a thought is.
  const name = lane === "thinking" ? "" : label;
  const tone = status && status !== "ok" ? status : lane;
  return html`<button type="button" class=${classes("bar", to === undefined && "running")} data-tone=${tone} style=${style}
    tabindex=${tabindex} title=${title} aria-label=${title} onClick=${() => goTo(to ?? from)}>
    ${box.width > 44 && name && html`<b>${name}</b>`}${box.width > 7 * name.length + 48 && html`<small>${ending}</small>`}
  </button>`;
}
