import type { ModelReply } from "../../actors/index.ts";
import { Failure } from "../shared/failure.ts";
import { isAzure } from "../shared/openai-client.ts";
import type { Settings } from "./options.ts";
import type { RequestBody } from "./request-body.ts";

const FIELDS = ["max_tokens", "max_completion_tokens"] as const;
const UNKNOWN_FIELD = /unsupported|not supported|unknown|unrecogni[sz]ed|extra|not permitted/i;

type Post = (body: RequestBody) => Promise<ModelReply>;

/** Sends `maxTokens` under the field that the server knows. The runtime counts too, so a refused bound is dropped. */
export class OutputBound {
  /** The fields that the user's `params` set, which the server is thus known to take. */
  readonly #own: (typeof FIELDS)[number][];
  #field: (typeof FIELDS)[number];

  constructor({ client, url, params }: Settings) {
    this.#own = FIELDS.filter((field) => typeof params[field] === "number");
    // OpenAI's reasoning models refuse the older field, and other servers may ignore the newer one.
    const isOpenai = isAzure(client) || /(^|\.)openai\.(azure\.)?com$/.test(url.host);
    this.#field = isOpenai ? "max_completion_tokens" : "max_tokens";
  }

  async send(body: RequestBody, maxTokens: number | undefined, post: Post): Promise<ModelReply> {
    if (maxTokens === undefined) return post(body);
    // To llama.cpp, -1 means no bound.
    const bounds = this.#own.map((field) => Number(body[field])).filter((bound) => bound > 0);
    const tokens = Math.min(Math.ceil(maxTokens), ...bounds);
    const under = (...fields: string[]): Promise<ModelReply> =>
      post({ ...body, ...Object.fromEntries(fields.map((field) => [field, tokens])) });

    const field = this.#field;
    try {
      return await (this.#own.length > 0 ? under(...this.#own) : under(field));
    } catch (thrown) {
      if (!isRefusal(thrown)) throw thrown;
      const unknown = thrown.message.includes(field) && UNKNOWN_FIELD.test(thrown.message);
      if (this.#own.length > 0 || !unknown) return post(body);
    }
    const other = field === "max_tokens" ? "max_completion_tokens" : "max_tokens";
    try {
      const reply = await under(other);
      this.#field = other;
      return reply;
    } catch (thrown) {
      if (!isRefusal(thrown)) throw thrown;
      return post(body);
    }
  }
}

/** With headers it came as an HTTP status, so nothing has been streamed. vLLM counts the bound against the window. */
function isRefusal(thrown: unknown): thrown is Failure {
  if (!(thrown instanceof Failure && thrown.headers)) return false;
  return thrown.kind === "rejected" || thrown.kind === "overflow";
}
