// Makes the chosen model. Each client is given its key and URL, so it looks for no others.
import type { Model } from "../../actors/index.ts";
import { SafepointError } from "../../base/error.ts";
import { openaiModel } from "../openai/openai-model.ts";
import { responsesModel } from "../responses/responses-model.ts";
import type { OpenaiClient } from "../shared/openai-client.ts";
import { importPeer } from "../shared/peers.ts";
import { type Choice, variable } from "./choice.ts";

export const connect = (choice: Choice): Promise<Model> =>
  ({ openai, anthropic, gemini })[choice.provider](choice);

export async function openaiClient({ key, baseURL }: Choice): Promise<OpenaiClient> {
  const { OpenAI } = await importPeer("openai");
  return new OpenAI({ apiKey: key, baseURL: baseURL ?? null });
}

async function openai(choice: Choice): Promise<Model> {
  // OpenAI's current models refuse tools on Chat Completions, which is all that many compatible servers have.
  const api = variable("SAFEPOINT_OPENAI_API")?.toLowerCase() ?? (choice.isOfficial ? "responses" : "chat");
  if (api !== "responses" && api !== "chat")
    throw new SafepointError("invalid_config", 'SAFEPOINT_OPENAI_API must be "responses" or "chat".');
  const options = { client: await openaiClient(choice), model: choice.model };
  return api === "responses" ? responsesModel(options) : openaiModel(options);
}

async function anthropic({ model, key, keyName, baseURL }: Choice): Promise<Model> {
  const { Anthropic } = await importPeer("@anthropic-ai/sdk");
  const { anthropicModel } = await import("../anthropic/anthropic-model.ts");
  const credential =
    keyName === "ANTHROPIC_AUTH_TOKEN" ? { apiKey: null, authToken: key } : { apiKey: key, authToken: null };
  return anthropicModel({ client: new Anthropic({ ...credential, baseURL: baseURL ?? null }), model });
}

async function gemini({ model, key, baseURL }: Choice): Promise<Model> {
  const { createGoogleGenerativeAI } = await importPeer("@ai-sdk/google");
  const { aiSdkModel } = await import("../ai-sdk/ai-sdk-model.ts");
  // Google's own tools take this URL without the API's version.
  const versioned = baseURL?.replace(/(\/v1\w*)?\/*$/, (_, version = "/v1beta") => version);
  return aiSdkModel({ model: createGoogleGenerativeAI({ apiKey: key, baseURL: versioned })(model) });
}
