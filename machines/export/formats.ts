import { toMermaid } from "./mermaid.ts";
import type { Outline } from "./outline.ts";
import { toScxml } from "./scxml.ts";
import { toStately } from "./stately.ts";

export const FORMATS = {
  mermaid: toMermaid,
  scxml: toScxml,
  stately: toStately,
  json: (chart: Outline): string => JSON.stringify(chart, null, 2),
};
export type ChartFormat = keyof typeof FORMATS;
