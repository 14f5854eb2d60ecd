export type { RouterCase } from "./case.ts";
export { routerCases } from "./cases.ts";
export type { RouterResult } from "./judge.ts";
export { type RouterScore, type ScoreRouterOptions, scoreRouter } from "./score-router.ts";
