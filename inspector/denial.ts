import { PLACEHOLDERS } from "../machines/placeholders.ts";
import { excerpt } from "./commit.ts";

const DENIED = PLACEHOLDERS.denied();

/** Whether a person, a check or a deadline has refused a call. Only its text tells that from a call that a halt skipped. */
export const isDenial = ({ status, text }: { status: string; text: string }): boolean =>
  status === "skipped" && text.startsWith(DENIED);

export const reasonOfDenial = (text: string): string => excerpt(text.slice(DENIED.length).trim());
