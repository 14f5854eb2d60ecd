/** @import { View } from "../http/protocol.ts" */

/** @typedef {{ left: number, width: number }} Box */

/**
 * A pause is drawn by the logarithm of its length, so that milliseconds and days fit on one axis.
 * @param {number} ms
 */
const weightOf = (ms) => 0.35 + Math.min(Math.log2(1 + Math.max(ms, 0) / 60), 7);

/**
 * Maps a step to its place among `width` pixels. Steps outside the window lie at its edges.
 * @param {View} view
 * @param {number} width
 * @returns {(step: number) => number}
 */
export function scaleOf({ timeline: { start, times }, total }, width) {
  /** @type {number[]} */
  const sums = [];
  for (const [index, at] of times.entries())
    sums.push(index ? (sums.at(-1) ?? 0) + weightOf(at - (times[index - 1] ?? at)) : 0);
  // The room after the last step is for work that still runs.
  const share = start + times.length === total ? 0.88 : 0.99;
  const unit = (width * share - 8) / Math.max(sums.at(-1) ?? 0, 1);
  return (step) => {
    const sum = sums[step - start];
    return step < start ? 0 : sum === undefined ? width : 8 + sum * unit;
  };
}

/**
 * Gives each box the first row in which it fits. Past `most` rows, it goes where it overlaps least.
 * @param {Box[]} boxes
 * @param {number} most
 */
export function pack(boxes, most) {
  /** @type {number[]} */
  const ends = [];
  const packed = boxes.map((box) => {
    const free = ends.findIndex((end) => end <= box.left + 0.5);
    const row = free >= 0 ? free : ends.length < most ? ends.length : ends.indexOf(Math.min(...ends));
    ends[row] = box.left + box.width;
    return { ...box, row };
  });
  return { boxes: packed, rows: Math.max(ends.length, 1) };
}
