import { alternate, type RouterCase } from "./case.ts";
import { chineseCases } from "./chinese.ts";
import { englishCases } from "./english.ts";

/**
 * Model-labelled messages in English and Chinese. The two alternate, so that the first few hold both.
 *
 * They include negated, polite and indirect stops, corrections, typos, quoted injections, "mm-hmm", and a "yeah" that
 * accepts an offer. None is a bare stop word, since those never reach the router.
 */
export const routerCases: readonly RouterCase[] = alternate([englishCases, chineseCases]);
