import { alternate, type RouterCase } from "./case.ts";
import { chineseCases } from "./chinese.ts";
import { englishCases } from "./english.ts";

/** Model-labelled messages in English and Chinese. The two alternate, so that the first few hold both. */
export const routerCases: readonly RouterCase[] = alternate([englishCases, chineseCases]);
