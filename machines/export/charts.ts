import { callChart } from "../call/chart.ts";
import { agentChart } from "../chart.ts";
import { toolCallChart } from "../tool-call-chart.ts";
import { outlineOf } from "./outline.ts";

/** The charts that the command line exports and the inspector draws. */
export const CHARTS = {
  agent: outlineOf(agentChart),
  call: outlineOf(toolCallChart),
  phone: outlineOf(callChart),
};
export type ChartName = keyof typeof CHARTS;
