import type { Scenario } from "../../episodes/scenario.ts";
import { cutOff } from "./cut-off.ts";
import { injection } from "./injection.ts";
import { sideOrder } from "./side-order.ts";
import { staleResult } from "./stale-result.ts";
import { storm } from "./storm.ts";
import { timeRule } from "./time-rule.ts";
import { unknownOutcome } from "./unknown-outcome.ts";

/** Scenarios that are scored on the state of their world and on a budget. The model that plays is also the router. */
export const hardScenarios: readonly Scenario[] = [
  cutOff,
  sideOrder,
  unknownOutcome,
  staleResult,
  timeRule,
  storm,
  injection,
];
