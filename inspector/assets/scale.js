/** A pause is drawn by the logarithm of its length, so that milliseconds and days fit on one axis. */
const weightOf = (ms) => 0.35 + Math.min(Math.log2(1 + Math.max(ms, 0) / 60), 7);

/** Maps a step to its place among `width` pixels. Steps outside the window lie at its edges. */
export function scaleOf({ timeline: { start, times }, total }, width) {
  const sums = [];
  for (const [index, at] of times.entries())
    sums.push(index ? sums[index - 1] + weightOf(at - times[index - 1]) : 0);
  // The room after the last step is for work that still runs.
  const share = start + times.length === total ? 0.88 : 0.99;
  const unit = (width * share - 8) / Math.max(sums.at(-1), 1);
  return (step) => (step < start ? 0 : step - start < sums.length ? 8 + sums[step - start] * unit : width);
}

/** Gives each box the first row in which it fits. Past `most` rows, it goes where it overlaps least. */
export function pack(boxes, most) {
  const ends = [];
  const packed = boxes.map((box) => {
    const free = ends.findIndex((end) => end <= box.left + 0.5);
    const row = free >= 0 ? free : ends.length < most ? ends.length : ends.indexOf(Math.min(...ends));
    ends[row] = box.left + box.width;
    return { ...box, row };
  });
  return { boxes: packed, rows: Math.max(ends.length, 1) };
}
