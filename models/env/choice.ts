// Reads from the environment which model to use, and how to reach it.
import { SafepointError } from "../../base/error.ts";

const PROVIDERS = [
  {
    provider: "openai",
    model: "OPENAI_MODEL",
    keys: ["OPENAI_API_KEY"],
    baseURL: "OPENAI_BASE_URL",
    host: "api.openai.com",
    names: /^gpt-/,
  },
  {
    provider: "anthropic",
    model: "ANTHROPIC_MODEL",
    keys: ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    baseURL: "ANTHROPIC_BASE_URL",
    host: "api.anthropic.com",
    names: /^claude-/,
  },
  {
    provider: "gemini",
    model: "GEMINI_MODEL",
    keys: ["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY"],
    baseURL: "GOOGLE_GEMINI_BASE_URL",
    host: "generativelanguage.googleapis.com",
    names: /^gemini-/,
  },
] as const;

type Variables = (typeof PROVIDERS)[number];

/** A provider, with the values of its own variables and of no other's. */
export interface Choice {
  provider: Variables["provider"];
  model: string;
  key: string;
  /** The variable that the key came from. */
  keyName: Variables["keys"][number] | undefined;
  baseURL: string | undefined;
  /** The server is the provider's own, and not a compatible one. */
  isOfficial: boolean;
}

export const HOW_TO_CHOOSE = "set OPENAI_MODEL, ANTHROPIC_MODEL or GEMINI_MODEL, and that provider's API key";

/** A blank value is none. Some readers of `.env` files leave a carriage return, or the quotes. */
export const variable = (name: string): string | undefined =>
  process.env[name]
    ?.trim()
    .replace(/^(["'])(.*)\1$/, "$2")
    .trim() || undefined;

export const isModelNamed = (): boolean => PROVIDERS.some(({ model }) => variable(model));

export const isServerNamed = (): boolean => PROVIDERS.some(hasServer);

/** Throws `invalid_config` unless the variables name one model. `name` takes the place of that model's name. */
export function choose(name?: string): Choice {
  const variables = name ? providerFor(name) : namedProvider();
  const { provider, keys, host } = variables;
  const keyName = keys.find(variable);
  const baseURL = variable(variables.baseURL);
  // It may hold a password, so it is not shown.
  if (baseURL && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL)))
    refuse(`${variables.baseURL} must be a URL that starts with http:// or https://.`);
  const isOfficial = !baseURL || `.${new URL(baseURL).hostname}`.endsWith(`.${host}`);
  if (!keyName && isOfficial)
    refuse(`To use a model, also set ${keys[0]}${baseURL ? "" : ` or ${variables.baseURL}`}.`);
  const model = name ?? (variable(variables.model) as string);
  // Each client insists on a key, though a local server may need none.
  return { provider, model, key: (keyName && variable(keyName)) ?? "none", keyName, baseURL, isOfficial };
}

function hasServer({ keys, baseURL }: Variables): boolean {
  return [...keys, baseURL].some(variable);
}

/** Keys alone choose nothing: many people have several in their shell. */
function namedProvider(among: readonly Variables[] = PROVIDERS): Variables {
  const [named, ...others] = among.filter(({ model }) => variable(model));
  if (named && others.length > 0)
    refuse(`${[named, ...others].map(({ model }) => model).join(" and ")} each name a model. Set only one.`);
  if (named) return named;
  const missing = PROVIDERS.filter(hasServer).map(({ model }) => model);
  return refuse(
    `To use a model, ${missing.length > 0 ? `also set ${missing.join(" or ")}` : HOW_TO_CHOOSE}.`,
  );
}

function providerFor(name: string): Variables {
  const ready = PROVIDERS.filter(hasServer);
  if (ready.some(({ model }) => variable(model))) return namedProvider(ready);
  const [first] = ready;
  if (!first)
    refuse(
      "Name the model's server: set OPENAI_API_KEY, OPENAI_BASE_URL, ANTHROPIC_API_KEY or GEMINI_API_KEY.",
    );
  // A compatible server may have any provider's models.
  if (ready.length === 1 || variable("OPENAI_BASE_URL")) return first;
  const known = ready.find(({ names }) => names.test(name));
  if (known || first.provider === "openai") return known ?? first;
  return refuse(`To say whose model "${name}" is, set ${ready.map(({ model }) => model).join(" or ")}.`);
}

function refuse(message: string): never {
  throw new SafepointError("invalid_config", message);
}
