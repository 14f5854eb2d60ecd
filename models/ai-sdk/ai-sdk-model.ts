import type { Model, ModelReply, ModelRequest } from "../../actors/index.ts";
import { reliableModel } from "../reliable-model.ts";
import { type Quirk, Quirks } from "../shared/quirks.ts";
import { callOptionsOf } from "./call-options.ts";
import { thinkingQuirk } from "./claude.ts";
import { callFailure } from "./errors.ts";
import type { CallOptions, StreamPart } from "./language-model.ts";
import { type AiSdkModelOptions, settingsOf } from "./options.ts";
import { type Provenance, promptOf } from "./prompt.ts";
import { aboutOf, originOf, secretsOf } from "./provider-config.ts";
import { ReplyAssembler } from "./reply-assembler.ts";

export type { AiSdkModelOptions };

/**
 * A model from any provider package of the AI SDK 6 or 7.
 * Make it once and share it: the concurrency limit belongs to the object.
 *
 * The AI SDK reports usage only at the end of a stream, so an interrupted call has none of the server's counts.
 * To give Gemini 3 another model's calls, use `@ai-sdk/google` 3.0.80 or later, which skips their signature check.
 *
 * @example
 * const model = aiSdkModel({ model: google("large-model"), temperature: 0 });
 */
export function aiSdkModel(options: AiSdkModelOptions): Model {
  const settings = settingsOf(options);
  const { model, reliability } = settings;
  const origin = originOf(model);

  async function stream(
    call: CallOptions,
    request: ModelRequest,
    provenance: Provenance,
  ): Promise<ModelReply> {
    const { signal } = request;
    const reply = new ReplyAssembler(request);
    try {
      const { stream } = await model.doStream({ ...call, abortSignal: signal } as never);
      const sink = new WritableStream<StreamPart>({ write: (part) => reply.add(part) });
      await (stream as ReadableStream<StreamPart>).pipeTo(sink, { signal });
    } catch (thrown) {
      throw callFailure(thrown);
    }
    return reply.finish(provenance);
  }

  async function generate(request: ModelRequest): Promise<ModelReply> {
    const support = { version: model.specificationVersion, supportedUrls: (await model.supportedUrls) ?? {} };
    const { prompt, provenance } = promptOf(request, { ...support, origin });
    const call = callOptionsOf(prompt, request, settings);
    // The quirks are not remembered between calls, since what one conversation needs says nothing about the next.
    return new Quirks([STALE_REASONING, thinkingQuirk(call)]).send(call, (final) =>
      stream(final, request, provenance),
    );
  }

  return reliableModel(
    { about: aboutOf(model), generate },
    { ...reliability, secrets: () => secretsOf(settings) },
  );
}

/** A signature can fail for reasons that we cannot see, such as a change of account. */
const STALE_REASONING: Quirk<CallOptions> = {
  on: false,
  sign: /signature|encrypted.content/i,
  apply(call) {
    const prompt = call.prompt.map((message) => {
      if (message.role !== "assistant") return message;
      if (!message.content.some(({ providerOptions }) => providerOptions)) return message;
      const kept = message.content.filter(({ type }) => type !== "reasoning");
      return { ...message, content: kept.map(({ providerOptions: _, ...part }) => part) };
    });
    return prompt.every((message, index) => message === call.prompt[index]) ? call : { ...call, prompt };
  },
};
