import { z } from "zod";
import type { Model } from "../../actors/index.ts";
import { modelSchema, readOptions } from "../../base/validation.ts";
import { choose, isModelNamed } from "./choice.ts";
import { connect } from "./connect.ts";

const optionsSchema = z.strictObject({ defaultModel: modelSchema.optional() });

/**
 * The model that `OPENAI_MODEL`, `ANTHROPIC_MODEL` or `GEMINI_MODEL` names, with that provider's key and client package.
 * If none is set, it gives `defaultModel`. Otherwise it rejects with `invalid_config`, and says what to set or install.
 *
 * A blank variable counts as unset, and spaces and quotes around a value are dropped. A server other than the
 * provider's own gets the key `none` if no key is set. Gemini's base URL gets `/v1beta` if it names no version.
 *
 * @example
 * const assistant = defineAgent({ name: "assistant", model: await modelFromEnv() });
 */
export async function modelFromEnv(options: { defaultModel?: Model } = {}): Promise<Model> {
  const { defaultModel } = options;
  readOptions("modelFromEnv", optionsSchema, options);
  return defaultModel && !isModelNamed() ? defaultModel : connect(choose());
}
