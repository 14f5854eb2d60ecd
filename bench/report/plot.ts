import { SUBJECTS, type SubjectName } from "../subjects/catalog.ts";
import { figure } from "./table.ts";

/** One column of bars. Less is better in each. */
export interface Panel {
  title: string;
  unit: string;
  digits: number;
  values: Partial<Record<SubjectName, number>>;
}

const LABELS = 200;
const PANEL = 176;
const BAR = 124;
const TOP = 56;
const ROW = 24;

// It brings its own background, since a page's theme need not be the one that the browser reports.
const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328 }
  .strong { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
  .page { fill: #fff } .safepoint { fill: #0969da } .peer { fill: #818b98 } .bare { fill: #c8d1da }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc } .note { fill: #9198a1 }
    .page { fill: #0d1117 } .safepoint { fill: #4493f8 } .peer { fill: #9198a1 } .bare { fill: #484f58 }
  }
`;

const text = (x: number, y: number, content: string, style = ""): string =>
  `<text x="${x}" y="${y}" class="${style}">${content}</text>`;

function bars({ title, unit, digits, values }: Panel, x: number, names: SubjectName[]): string[] {
  const [most = 1, second = most] = Object.values(values).toSorted((a, b) => b - a);
  // One far outlier would flatten the rest, so its bar is cut.
  const full = most > 5 * second ? 1.25 * second : most;
  const rows = names.flatMap((name, row) => {
    const [value, y] = [values[name], TOP + row * ROW];
    if (value === undefined) return text(x, y + 13, "none", "note");
    const width = Math.max(1, Math.round(BAR * Math.min(1, value / full)));
    return [
      `<rect x="${x}" y="${y}" width="${width}" height="16" rx="2" class="${SUBJECTS[name].family}"/>`,
      ...(value > full ? [`<path d="M${x + BAR - 14} ${y - 1}h4l-6 18h-4z" class="page"/>`] : []),
      text(x + width + 5, y + 13, figure(value, digits)),
    ];
  });
  return [text(x, 24, title, "strong"), text(x, 42, unit, "note"), ...rows];
}

export function plot(panels: Panel[], names: SubjectName[]): string {
  const [width, height] = [LABELS + PANEL * panels.length + 8, TOP + ROW * names.length + 8];
  const labels = names.map((name, row) => {
    const { label, family } = SUBJECTS[name];
    return text(12, TOP + row * ROW + 13, label.replaceAll("`", ""), family === "safepoint" ? "strong" : "");
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    "<title>Safepoint beside its peers and two bare loops. Less is better.</title>",
    `<style>${STYLE}</style>`,
    `<rect width="${width}" height="${height}" rx="6" class="page"/>`,
    text(12, 42, "Less is better", "note"),
    ...labels,
    ...panels.flatMap((panel, column) => bars(panel, LABELS + 12 + column * PANEL, names)),
    "</svg>\n",
  ].join("\n");
}
