import type { Setup, Subject, Variant } from "./subject.ts";

/** What a subject's process is told when it starts. */
export interface Launch {
  name: SubjectName;
  baseURL: string;
  dir: string;
  natsUrl: string;
  /** Safepoint's limit of that name. Default: Safepoint's own. */
  idleMs?: number;
}

interface Entry {
  label: string;
  family: "bare" | "peer" | "safepoint";
  variants: Variant[];
  /** Each imports its own code, so that no process holds another subject's. */
  load(setup: Setup, launch: Launch): Promise<Subject>;
}

/** The peers are not compiled: Node strips their types, and finds their packages beside them. */
export const PEERS_DIR = new URL("../../../bench/peers/", import.meta.url);

const peer = (label: string, variants: Variant[] = ["unaided", "with glue"]): Entry => ({
  label,
  family: "peer",
  variants,
  load: async (setup, { name }) => (await import(new URL(`${name}.ts`, PEERS_DIR).href)).create(setup),
});

const safepoint = (bus: string, ...variants: Variant[]): Entry => ({
  label: `Safepoint, \`${bus}\``,
  family: "safepoint",
  variants: ["unaided", ...variants],
  load: async (setup, launch) => (await import("./safepoint.ts")).create(setup, launch),
});

const bare = (label: string, load: Entry["load"]): Entry => ({
  label,
  family: "bare",
  variants: ["unaided"],
  load,
});

export type SubjectName =
  | "node-http"
  | "openai-sdk"
  | "memoryBus"
  | "embeddedBus"
  | "natsBus"
  | "pi"
  | "openai-agents"
  | "ai-sdk"
  | "langgraph"
  | "mastra";

export const SUBJECTS: Record<SubjectName, Entry> = {
  "node-http": bare("`node:http` loop", async (setup) => (await import("./node-http.ts")).create(setup)),
  "openai-sdk": bare("bare `openai` loop", async (setup) => (await import("./openai-sdk.ts")).create(setup)),
  memoryBus: safepoint("memoryBus"),
  embeddedBus: safepoint("embeddedBus"),
  natsBus: safepoint("natsBus", "from a NATS publisher"),
  pi: peer("pi"),
  "openai-agents": peer("OpenAI Agents"),
  "ai-sdk": peer("AI SDK"),
  langgraph: peer("LangGraph"),
  mastra: peer("Mastra", ["unaided"]),
};

/** Ratios are to this one. */
export const YARDSTICK: SubjectName = "openai-sdk";
