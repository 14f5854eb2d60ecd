// What the page and the server send each other. The page's JSDoc imports these types, so both are checked against them.
import type { CHARTS } from "../../machines/export/charts.ts";
import type { viewOf } from "../past/view.ts";

export interface Setup {
  charts: Pick<typeof CHARTS, "agent" | "call">;
  readOnly: boolean;
}

export type View = ReturnType<typeof viewOf>;
