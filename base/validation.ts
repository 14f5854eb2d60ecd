import { z } from "zod";
import { messageOf, SafepointError } from "./error.ts";

export const functionSchema = z.custom((value) => typeof value === "function", "expected a function");

/** A schema for a hot path. It is compiled at its first use, if the installed zod is recent enough to do that. */
export function compiled<Schema extends z.ZodType>(schema: Schema): Pick<Schema, "safeParse"> {
  let fast: Schema | undefined;
  return {
    safeParse(value: unknown) {
      // A bundler would take `z.compile` for an import, and fail on a zod that lacks it.
      fast ??= (Reflect.get(z, "compile") as typeof z.compile | undefined)?.(schema) ?? schema;
      return fast.safeParse(value);
    },
  } as Pick<Schema, "safeParse">;
}

interface Issue {
  message: string;
  path?: readonly (PropertyKey | { key: PropertyKey })[] | undefined;
}

/** A zod error, or the issues of any Standard Schema, as one line that names each key at fault. */
export const explain = ({ issues }: { issues: readonly Issue[] }): string =>
  Array.from(issues)
    .slice(0, 10)
    .map(({ path = [], message }) => {
      const keys = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
      return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
    })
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

/** A refinement that reports whatever `check` throws. */
export const passes =
  <Value>(check: (value: Value) => unknown) =>
  (value: Value, context: z.RefinementCtx): void => {
    try {
      check(value);
    } catch (error) {
      context.addIssue(messageOf(error));
    }
  };

export function readRequest<Schema extends z.ZodType>(schema: Schema, request: unknown): z.output<Schema> {
  const parsed = schema.safeParse(request);
  if (parsed.success) return parsed.data;
  throw new SafepointError("invalid_request", `Bad request. ${explain(parsed.error)}`);
}

/** An option that is a value, or a function that gives one. The schema checks a fixed value. */
export const orFunction = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (typeof value === "function" ? undefined : value), schema.optional());

/** Calls an option that a developer wrote as a function. `subject` names it in the error if it throws. */
export async function callOption<Value>(subject: string, call: () => Value): Promise<Awaited<Value>> {
  try {
    return await call();
  } catch (cause) {
    throw new SafepointError("invalid_config", `Failure in ${subject}: ${messageOf(cause)}`, { cause });
  }
}

/** Any object with a `generate` method passes for a model. */
export const modelSchema = z.custom<{ generate(request: never): unknown }>(
  (model) => typeof Object(model).generate === "function",
  "expected a model, such as openaiModel({ client, model })",
);

/** How long an event may wait before it wakes its agent. */
export const waitMsSchema = z
  .number("expected a number of milliseconds")
  .min(0)
  .max(86_400_000, "expected at most 86400000, which is 24 hours. For a longer wait, set a timer");
