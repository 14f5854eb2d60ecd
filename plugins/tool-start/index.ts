import type { AgentDefinition, Plugin } from "../../actors/index.ts";

/** Calls the `onStart` of the tools that a definition lists. With no such tool there is no plugin. */
export function toolStartPlugins({ tools = [] }: AgentDefinition): Plugin[] {
  const starters = new Set(typeof tools === "function" ? [] : tools.flatMap(({ onStart }) => onStart ?? []));
  const plugin: Plugin = {
    name: "tool-start",
    async start({ signal }) {
      for (const onStart of starters) await onStart({ signal });
    },
  };
  return starters.size > 0 ? [plugin] : [];
}
