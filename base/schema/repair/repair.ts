import { markBigInts, unmarkJson } from "../bigint-json.ts";
import type { InputSchema } from "../input-schema.ts";
import { validate } from "../input-schema.ts";
import type { JsonSchema } from "../json-schema.ts";
import { isObject } from "../json-schema.ts";
import { Fitter } from "./fit.ts";
import { looseParser, type ParseLoosely, parseStrictly } from "./loose-json.ts";
import { toolNamed } from "./spelling.ts";

interface ModelCall {
  name: string;
  arguments: string;
}

interface Tool {
  name: string;
  input: InputSchema;
  spec: { parameters: JsonSchema };
}

type Arguments = Record<string, unknown>;

/** Keys under which a model may put its arguments, as if it wrote the whole call. */
const WRAPPERS = ["arguments", "args", "parameters", "params", "input", "properties"];

/**
 * Rewrites the calls whose meaning is plain but whose form is off. It comes before a reply is recorded, so that
 * approvals, hooks, outputs and the transcript all show what runs. It never rejects.
 */
export async function repairCalls<Reply extends { calls: readonly ModelCall[]; truncated?: boolean }>(
  reply: Reply,
  tools: readonly Tool[],
): Promise<Reply> {
  const calls = reply.calls.map((call) => repairCall(call, tools, reply.truncated).catch(() => call));
  return { ...reply, calls: await Promise.all(calls) };
}

async function repairCall(call: ModelCall, tools: readonly Tool[], truncated = false): Promise<ModelCall> {
  const named = (name: string | undefined): Tool | undefined => tools.find((each) => each.name === name);
  const tool =
    named(call.name) ??
    named(
      toolNamed(
        call.name,
        tools.map(({ name }) => name),
      ),
    );
  if (!tool) return call;
  const json = call.arguments;
  const asWritten = { ...call, name: tool.name };
  const strict = parseStrictly(json);
  // The usual case, which loads no parser and runs no validator.
  const fitter = new Fitter(tool.spec.parameters, { json, parse: parseStrictly });
  if (isObject(strict) && fitter.fit(strict) === strict && !wrapperIn(strict, tool)) return asWritten;

  const parse = await looseParser();
  const given = decode(json, parse, truncated);
  if (!given) return asWritten;
  const input = (await fitted(given, tool, { json, parse })) ?? given;
  return isObject(strict) && input === given ? asWritten : { ...asWritten, arguments: encode(input) };
}

function decode(value: unknown, parse: ParseLoosely, truncated: boolean): Arguments | undefined {
  // In a reply that was cut short, no arguments may only mean none yet.
  if (value === null || (typeof value === "string" && value.trim() === "")) return truncated ? undefined : {};
  if (typeof value === "string") return decode(parse(value), parse, truncated);
  return isObject(value) ? value : undefined;
}

/** Arguments that the tool takes in place of those that it refuses. */
async function fitted(
  given: Arguments,
  tool: Tool,
  source: { json: string; parse: ParseLoosely },
): Promise<Arguments | undefined> {
  const wrapper = wrapperIn(given, tool);
  const meant = (wrapper && decode(given[wrapper], source.parse, false)) || given;
  // A schema whose keys are all optional would take the wrapper too, and drop all that is in it.
  const isDropped =
    meant !== given &&
    !tool.spec.parameters.additionalProperties &&
    Object.keys(meant).some((key) => declares(tool, key));
  if (!isDropped && (await accepts(tool, given))) return undefined;
  if (meant !== given && (await accepts(tool, meant))) return meant;
  const fit = new Fitter(tool.spec.parameters, source).fit(meant);
  if (!isObject(fit) || fit === meant || !(await accepts(tool, fit))) return undefined;
  // A schema may take more than its JSON Schema says, as with z.preprocess. What it takes stays as it was.
  let input = fit;
  for (const key of Object.keys(tool.spec.parameters.properties ?? {})) {
    if (!Object.hasOwn(meant, key) || meant[key] === fit[key]) continue;
    const kept = { ...input, [key]: meant[key] };
    if (await accepts(tool, kept)) input = kept;
  }
  return input;
}

/** The key of `{ "arguments": ... }`, which may have the tool's `name` beside it. */
function wrapperIn(given: Arguments, tool: Tool): string | undefined {
  const [key = "", ...others] = Object.keys(given).filter(
    (each) => each !== "name" || given.name !== tool.name,
  );
  return WRAPPERS.includes(key) && !declares(tool, key) && others.length === 0 ? key : undefined;
}

const declares = ({ spec }: Tool, key: string): boolean =>
  Object.hasOwn(Object(spec.parameters.properties), key);

/** A fresh copy is checked, since a schema's own code may change what it is given. */
const accepts = (tool: Tool, input: Arguments): Promise<boolean> =>
  validate(tool.input, structuredClone(input)).then(
    ({ issues }) => !issues,
    () => false,
  );

/** It throws on a NaN or an infinity, which would otherwise be written as null. */
const encode = (input: Arguments): string =>
  unmarkJson(
    JSON.stringify(markBigInts(input), (_, value) => {
      if (typeof value === "number" && !Number.isFinite(value))
        throw new RangeError("JSON has no such number.");
      return value;
    }),
  );
