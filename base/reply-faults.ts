/** How chat templates open a call. The text has one when the server's parser missed it. */
const CALL_TAG = new RegExp(
  [
    "<(?:\\w{1,20}:)?(?:tool_?calls?|tool_use|tool_code|function_calls?)[ >]", // Qwen, GLM, MiniMax, Granite
    "<function(?:=| name=)|<(?:\\w{1,20}:)?invoke name=", // Llama, Qwen Coder, Claude
    "<[|｜](?:tool[_▁]?calls?|python_tag|DSML)", // Kimi, DeepSeek, Llama, Gemma
    "\\[TOOL_(?:CALLS|REQUEST)\\]", // Mistral, LM Studio
    "to=functions\\.", // gpt-oss
  ].join("|"),
  "i",
);
/** Each gives the name of the tool: in JSON, in Python on a line of its own, and as a tag that opens a line. */
const BARE_CALLS = [
  /"(?:name|tool|tool_name|function|action)": ?"(?:functions\.)?([\w-]+)",\s*"(?:arguments|parameters|args|input|action_input)":/g,
  /^\[?\{\s*"(?:arguments|parameters)":[^\n]{1,2000}"name": ?"([\w-]+)"\s*\}/gm,
  /^\[?(?:print\()?(?:default_api\.|functions\.)?([\w-]{1,64})\((?=\w+ ?=|\{|\))[^\n]*[)\]]$/gm,
  /^<(\w{1,32}_\w{1,32})>/gm,
];
/** JSON that says more than a call does: a list of tasks, or a tool's definition. */
const DATA = /"state": ?"(?:running|completed|failed|cancelled)"|"type": ?"object"/;
const INLINE_CODE = /`[^`\n]+`/g;
/** The model says that it acts now, so the code that follows is no example. */
const ACTING = /\b(?:I['’]ll|I will|let me|I['’]m going to) (?!show|explain|give|write)[^\n]{0,200}\s*$/i;

/** Why a finished reply is no answer, if it is none. One that the output limit has cut says so itself. */
export function faultInReply(
  { text, calls, truncated }: { text: string; calls: readonly unknown[]; truncated?: boolean },
  tools: readonly { name: string }[],
): "empty" | "callAsText" | undefined {
  if (calls.length > 0) return undefined;
  if (!text.trim()) return truncated ? undefined : "empty";
  return tools.length > 0 && isCall(withoutExamples(text.trim()), tools) ? "callAsText" : undefined;
}

/** An answer that explains a call quotes it as code. A block stays if it is all of the reply, or ends it as an act. */
function withoutExamples(text: string): string {
  const parts = text.split("```");
  const [before = "", block = "", after] = parts.slice(-3);
  const endsInBlock = parts.length % 2 === 1 && after === "";
  const isAct =
    endsInBlock && (!before.trim() || block.startsWith("tool_") || ACTING.test(before.slice(-300)));
  const prose = parts.filter((_, index) => index % 2 === 0).join("\n");
  return `${prose.replace(INLINE_CODE, "")}${isAct ? block.replace(/^\w*\n/, "") : ""}`.trim();
}

function isCall(text: string, tools: readonly { name: string }[]): boolean {
  const isTool = (word: string | undefined): boolean => tools.some(({ name }) => name === word);
  const at = text.search(CALL_TAG);
  if (
    at === 0 ||
    (at > 0 &&
      text
        .slice(at, at + 300)
        .split(/[^\w-]+/)
        .some(isTool))
  )
    return true;
  return (
    BARE_CALLS.some((form) => [...text.matchAll(form)].some(([, name]) => isTool(name))) && !DATA.test(text)
  );
}
