import type { AssistantEntry } from "./entry.ts";
import type { OfferedTool, ToolSpec } from "./message.ts";

/** Then a refused tool is offered again, since the server may have changed. */
const SET_ASIDE_MS = 24 * 3_600_000;

type Refused = NonNullable<AssistantEntry["refusedTools"]>;

interface Options {
  /** As the agent's last reply has them. */
  earlier: Refused | undefined;
  /** More that this request is to do without. */
  without: readonly OfferedTool[] | undefined;
  model: string | undefined;
  now: number;
}

/** The specs that a request offers: those of all tools but the ones that the model's server refuses. */
export function offer(
  tools: readonly OfferedTool[],
  { earlier = [], without = [], model = "", now }: Options,
): { specs: ToolSpec[]; refusedTools?: Refused } {
  const all = tools.map(({ spec }) => spec);
  if (earlier.length + without.length === 0) return { specs: all };
  // A tool that has been mended, or another model, gets a new try.
  const idOf = ({ name, fingerprint, tokens }: OfferedTool): string =>
    `${model}/${name}/${fingerprint}/${tokens}`;
  const refusedTools = [
    ...earlier.filter(({ until }) => until > now),
    ...without.map((tool) => ({ id: idOf(tool), until: now + SET_ASIDE_MS })),
  ];
  const hidden = tools.filter((tool) => refusedTools.some(({ id }) => id === idOf(tool)));
  if (hidden.length === 0) return { specs: all };
  const specs = tools.filter((tool) => !hidden.includes(tool)).map(({ spec }) => spec);
  return { specs: [...specs, notice(hidden)], refusedTools };
}

/** As a tool, so that a server which takes no tools at all still refuses, and the turn fails with that cause. */
const notice = (hidden: readonly OfferedTool[]): ToolSpec => ({
  name: "unavailable_tools",
  description:
    "Never call this. It only says that these tools cannot be used now, because the model's server refuses " +
    `their definitions: ${hidden.map(({ name }) => name).join(", ")}. Tell the user if you need one.`.slice(
      0,
      800,
    ),
  parameters: { type: "object", properties: {} },
});
