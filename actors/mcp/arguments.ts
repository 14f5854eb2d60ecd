import { z } from "zod";
import { AjvJsonSchemaValidator } from "./sdk.ts";

export interface InputSchema {
  [keyword: string]: unknown;
  properties?: Record<string, unknown> | undefined;
  required?: string[] | undefined;
}

/**
 * What only the server checks. Its regular expressions could stall this whole process, and the SDK's validator
 * reads draft 7, by which the other keywords would refuse arguments that the server takes.
 */
const LEFT_TO_SERVER =
  /"(pattern|format)":"|"(patternProperties|prefixItems|minContains|multipleOf|\$async)":/;

const isCheckable = (schema: unknown): boolean => !LEFT_TO_SERVER.test(JSON.stringify(schema));

/** Refuses arguments that are sure to be wrong, and passes the rest on unchanged. */
export function argumentsSchema(schema: InputSchema) {
  let validate: ReturnType<typeof compile> | undefined;
  return z.looseObject({}).superRefine((input, context) => {
    validate ??= compile(schema);
    const { errorMessage } = validate(input);
    if (!errorMessage) return;
    const known = Object.keys(schema.properties ?? {});
    const extra = Object.keys(input).filter((key) => !known.includes(key));
    context.addIssue(
      errorMessage
        .replace(
          /(^|, )data must NOT have additional properties/g,
          `$& (${extra.join(", ").replaceAll("$", "$$$$")})`,
        )
        .replace(/(^|, )data( |\/)/g, (_, before, after) => (after === " " ? `${before}the input ` : before)),
    );
  });
}

function compile(schema: InputSchema) {
  // One validator for each tool, since it keeps schemas by their `$id`, which two tools may share.
  const validatorOf = (checked: object) => new AjvJsonSchemaValidator().getValidator(checked);
  const properties = Object.entries(schema.properties ?? {}).map(([key, each]) => [
    key,
    isCheckable(each) ? each : {},
  ]);
  const lenient = { ...schema, properties: Object.fromEntries(properties) };
  try {
    if (isCheckable(lenient)) return validatorOf(lenient);
  } catch {
    // A schema that cannot be compiled may still be one that the model and the server understand.
  }
  return validatorOf({ required: schema.required ?? [] });
}
