import { strictServer } from "safepoint/simulator";
import { expect, onTestFinished } from "vitest";
import { geminiServer } from "../models/gemini-server.ts";

/** A local server for each provider, with the variables that choose it. Each answers every call with `text`. */
export async function providerServers(text, name = "test") {
  const model = { generate: async () => ({ text, calls: [] }) };
  const [openai, anthropic] = await Promise.all(
    [0, 1].map(() => strictServer({ models: { test: model, [name]: model } })),
  );
  onTestFinished(async () => {
    await Promise.all([openai.close(), anthropic.close()]);
    expect([openai.rejections, anthropic.rejections]).toEqual([[], []]);
  });
  const gemini = await geminiServer(() => text);
  const originOf = ({ baseURL }) => new URL(baseURL).origin;
  const chat = { OPENAI_MODEL: "test", OPENAI_API_KEY: openai.apiKey, OPENAI_BASE_URL: openai.baseURL };
  const envs = {
    chat,
    responses: { ...chat, SAFEPOINT_OPENAI_API: "responses" },
    anthropic: {
      ANTHROPIC_MODEL: "test",
      ANTHROPIC_API_KEY: anthropic.apiKey,
      ANTHROPIC_BASE_URL: originOf(anthropic),
    },
    gemini: { GEMINI_MODEL: "test", GEMINI_API_KEY: gemini.apiKey, GOOGLE_GEMINI_BASE_URL: originOf(gemini) },
  };
  /** The routes that have had a request. */
  const used = () =>
    Object.entries({
      chat: openai.requests.some(({ messages }) => messages),
      responses: openai.requests.some(({ input }) => input),
      anthropic: anthropic.requests.length > 0,
      gemini: gemini.requests.length > 0,
    }).flatMap(([route, isUsed]) => (isUsed ? [route] : []));
  return { envs, used };
}

export const ROUTES = ["chat", "responses", "anthropic", "gemini"];
