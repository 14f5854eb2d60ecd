const NAMED = 10;

/** The first few problems, and how many more there are. */
export function summaryOf(problems: readonly string[]): string {
  const more = problems.length - NAMED;
  return [...problems.slice(0, NAMED), ...(more > 0 ? [`So it is with ${more} more.`] : [])].join(" ");
}
