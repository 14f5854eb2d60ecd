// The interface does not say where a model's requests go. The AI SDK's own providers keep that in `config`.
import type { Model } from "../../actors/index.ts";
import { serverAt } from "../shared/endpoint.ts";
import { secretsIn } from "../shared/secrets.ts";
import type { LanguageModel } from "./language-model.ts";
import type { Settings } from "./options.ts";

interface Config {
  baseURL?: string;
  /** Bedrock's. */
  baseUrl?(): string;
  url?(options: { path: string; modelId: string }): string;
  headers?: unknown;
}

/** The providers whose `gen_ai.provider.name` is not the start of their own name. */
const PROVIDER_NAMES = Object.entries({
  "google.vertex": "gcp.vertex_ai",
  google: "gcp.gemini",
  azure: "azure.ai.openai",
  "amazon-bedrock": "aws.bedrock",
  mistral: "mistral_ai",
  xai: "x_ai",
});

/** Where providers look for a key that they were not given. */
const KEY_VARIABLE = /_(API_KEY|AUTH_TOKEN|OIDC_TOKEN|SESSION_TOKEN|SECRET_ACCESS_KEY|BEARER_TOKEN_BEDROCK)$/;

const configOf = (model: LanguageModel): Config => Object(Object(model).config);

function urlOf(model: LanguageModel): URL | undefined {
  const config = configOf(model);
  try {
    return new URL(
      config.url?.({ path: "/", modelId: model.modelId }) ?? config.baseURL ?? config.baseUrl?.() ?? "",
    );
  } catch {
    return undefined;
  }
}

export function aboutOf(model: LanguageModel): NonNullable<Model["about"]> {
  const known = PROVIDER_NAMES.find(([start]) => model.provider.startsWith(start));
  const url = urlOf(model);
  return {
    provider: known?.[1] ?? model.provider.replace(/\..*/, ""),
    name: model.modelId,
    ...(url && { server: serverAt(url) }),
  };
}

/** Marks the metadata that this model made, which no other may be sent. */
export const originOf = (model: LanguageModel): string =>
  `ai-sdk:${model.provider}:${urlOf(model)?.host ?? ""}/${model.modelId}`;

export async function secretsOf({ model, call, secrets }: Settings): Promise<string[]> {
  const { headers } = configOf(model);
  // It throws if there is no key.
  const own = await (async () => (typeof headers === "function" ? headers() : headers))().catch(() => ({}));
  const sent = [own, call.headers].flatMap((each) => Object.entries(each ?? {}));
  // Middleware hides `config`, and Bedrock adds its credentials inside its `fetch`.
  const fromEnv = Object.entries(process.env).filter(([name]) => KEY_VARIABLE.test(name));
  return [...secrets, ...secretsIn(urlOf(model)?.href ?? "about:blank", [...sent, ...fromEnv])];
}
