import type { RouterCase } from "./case.ts";
import { chineseCases } from "./chinese.ts";
import { englishCases } from "./english.ts";

/** Model-labelled messages in English and Chinese. The two alternate, so that the first few hold both. */
export const routerCases: readonly RouterCase[] = [englishCases, chineseCases]
  .flatMap((cases) => cases.map((each, place) => ({ each, place })))
  .sort((one, other) => one.place - other.place)
  .map(({ each }) => each);
