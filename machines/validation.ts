import { z } from "zod";
import { SafepointError } from "./error.ts";

export const functionSchema = z.custom((value) => typeof value === "function", "expected a function");

/** A zod error as one line that names each key at fault. */
export const explain = (error: z.ZodError): string =>
  error.issues
    .slice(0, 10)
    .map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message))
    .join("; ");

/** Checks options that a developer wrote. */
export function readOptions<Schema extends z.ZodType>(
  subject: string,
  schema: Schema,
  options: unknown,
): z.output<Schema> {
  const parsed = schema.safeParse(options);
  if (parsed.success) return parsed.data;
  throw new SafepointError("invalid_config", `Bad options for ${subject}. ${explain(parsed.error)}`);
}
