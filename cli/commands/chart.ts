import { CHARTS, type ChartName } from "../../machines/export/charts.ts";
import { type ChartFormat, FORMATS } from "../../machines/export/formats.ts";
import { CommandError, EXIT, type ExitCode } from "../failure.ts";
import type { Printer } from "../view/printer.ts";

export async function chart(
  options: { chart?: ChartName; format?: ChartFormat; brief?: boolean },
  printer: Printer,
): Promise<ExitCode> {
  const { format = printer.json ? "json" : "mermaid", brief } = options;
  if (brief && format !== "mermaid") throw new CommandError("usage", "--brief is only for --format mermaid.");
  const outline = CHARTS[options.chart ?? "agent"];
  const text = FORMATS[format](outline, { brief });
  printer.print(format === "json" ? outline : { format, text }, { text });
  return EXIT.ok;
}
