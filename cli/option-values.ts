// Each reads the text after an option, or says what it must be.
import { InvalidArgumentError } from "commander";

export const oneOf =
  <Choice extends string>(choices: readonly Choice[]) =>
  (value: string): Choice => {
    const chosen = choices.find((each) => each === value.toLowerCase());
    if (chosen) return chosen;
    throw new InvalidArgumentError(`Choose one of ${choices.join(", ")}.`);
  };

export function wholeNumber(value: string): number {
  if (/^\d{1,15}$/.test(value)) return Number(value);
  throw new InvalidArgumentError("It must be a whole number.");
}

export function count(value: string): number {
  if (wholeNumber(value) > 0) return Number(value);
  throw new InvalidArgumentError("It must be 1 or more.");
}

export function port(value: string): number {
  if (/^\d{1,5}$/.test(value) && Number(value) <= 65_535) return Number(value);
  throw new InvalidArgumentError("It must be a port, from 0 to 65535.");
}

/** A timer that is set for any longer fires at once. */
const MOST_SECONDS = 2_000_000;

export function seconds(value: string): number {
  if (Number(value) > 0 && Number(value) <= MOST_SECONDS) return Number(value);
  throw new InvalidArgumentError(`It must be a number of seconds, above 0 and up to ${MOST_SECONDS}.`);
}
