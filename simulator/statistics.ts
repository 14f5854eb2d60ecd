export interface Interval {
  low: number;
  high: number;
}

/** The normal quantile for 95%. */
const Z = 1.959964;

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const mean = (values: readonly number[]): number => sum(values) / values.length;

/**
 * Wilson's 95% interval for a share. `successes` may be a sum of scores from 0 to 1: those vary no more than
 * coin flips with the same mean do, so the interval errs on the wide side.
 */
export function wilson(successes: number, total: number): Interval {
  if (total === 0) return { low: 0, high: 1 };
  const centre = (successes + Z ** 2 / 2) / (total + Z ** 2);
  const half = (Z * Math.sqrt((successes * (total - successes)) / total + Z ** 2 / 4)) / (total + Z ** 2);
  return { low: successes === 0 ? 0 : centre - half, high: successes === total ? 1 : centre + half };
}

/**
 * A 95% interval for the mean of paired differences, each from -1 to 1. It adds one pair that goes each way,
 * since a few pairs that happen to agree would otherwise give an interval of no width.
 */
export function pairedInterval(differences: readonly number[]): Interval {
  const padded = [...differences, -1, 1];
  const centre = mean(padded);
  const half = Z * Math.sqrt(mean(padded.map((each) => (each - centre) ** 2)) / padded.length);
  return { low: Math.max(centre - half, -1), high: Math.min(centre + half, 1) };
}
