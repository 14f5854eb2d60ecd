import { quoteLongIntegers } from "../../base/json.ts";

/** The fields of an event stream that hold no JSON. */
const OTHER_FIELD = /^(id|event|retry)?:/;

/**
 * A tool's answer, as JSON or as an event stream, with its long integers in quotes before the SDK can round them.
 * No JSON string holds a line break, so this goes line by line.
 */
export function withQuotedIntegers(response: Response): Response {
  let rest = "";
  const quote = (text: string): string =>
    text.replace(/[^\r\n]+/g, (line) => (OTHER_FIELD.test(line) ? line : quoteLongIntegers(line)));
  const lines = new TransformStream<string, string>({
    transform(chunk, controller) {
      const end = Math.max(chunk.lastIndexOf("\n"), chunk.lastIndexOf("\r")) + 1;
      if (end > 0) controller.enqueue(quote(rest + chunk.slice(0, end)));
      rest = (end > 0 ? "" : rest) + chunk.slice(end);
    },
    flush: (controller) => controller.enqueue(quote(rest)),
  });
  const body = response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(lines);
  return body ? new Response(body.pipeThrough(new TextEncoderStream()), response) : response;
}
