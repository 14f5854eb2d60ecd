/** Replaces what stands between `<!-- bench:name -->` and `<!-- /bench:name -->`. */
export function fillSection(page: string, name: string, content: string): string {
  const opening = `<!-- bench:${name} -->`;
  const [start, end] = [page.indexOf(opening), page.indexOf(`<!-- /bench:${name} -->`)];
  if (start < 0 || end < start) throw new Error(`The page needs ${opening}, and its closing marker.`);
  return `${page.slice(0, start)}${opening}\n\n${content}\n\n${page.slice(end)}`;
}
