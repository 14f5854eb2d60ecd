import type { RouterCase } from "../case.ts";

/** Someone else's labelled messages, and how to read them as router cases. */
export interface DataSet {
  name: string;
  /** Matches the names of its files. */
  files: RegExp;
  /** Such a name, for an error. */
  example: string;
  /** `name` is the file's, up to its first dot. Throws if the text is malformed. */
  casesIn(text: string, name: string): RouterCase[];
}
