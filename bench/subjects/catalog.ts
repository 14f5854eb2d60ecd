import { PEERS_DIR } from "../process.ts";
import type { Setup, Storage, Subject, Variant } from "./subject.ts";

/** What a subject's process is told when it starts. */
export interface Launch extends Storage {
  name: SubjectName;
  baseURL: string;
  /** Safepoint's limit of that name. Default: Safepoint's own. */
  idleMs?: number;
}

interface Entry {
  label: string;
  family: "bare" | "peer" | "safepoint";
  variants: Variant[];
  /** The server that keeps its state, if it has one. */
  server?: "nats" | "restate" | "temporal";
  /** Its warm-up ends after this long, even if it has not taken all the steps. */
  warmUpMs?: number;
  /** Each imports its own code, so that no process holds another subject's. */
  load(setup: Setup, launch: Launch): Promise<Subject>;
}

const loadPeer = async (file: string, setup: Setup, launch: Launch): Promise<Subject> =>
  (await import(new URL(`${file}.ts`, PEERS_DIR).href)).create(setup, launch);

const peer = (label: string, variants: Variant[] = ["unaided", "with glue"]): Entry => ({
  label,
  family: "peer",
  variants,
  load: (setup, launch) => loadPeer(launch.name, setup, launch),
});

const durablePeer = (label: string, server: "restate" | "temporal", ...variants: Variant[]): Entry => ({
  label,
  family: "peer",
  variants: ["unaided", ...variants],
  server,
  // It would take minutes over the usual number of steps.
  warmUpMs: server === "temporal" ? 30_000 : undefined,
  load: (setup, launch) => loadPeer(server, setup, launch),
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

/**
 * To add a peer, put its packages in bench/peers/package.json, write bench/peers/<name>.ts, which exports
 * `create(setup): Subject`, and list it here. `npx tsc -p bench/peers` checks its types.
 */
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
  | "mastra"
  | "restate"
  | "temporal"
  | "temporal-local";

export const SUBJECTS: Record<SubjectName, Entry> = {
  "node-http": bare("`node:http` loop", async (setup) => (await import("./node-http.ts")).create(setup)),
  "openai-sdk": bare("bare `openai` loop", async (setup) => (await import("./openai-sdk.ts")).create(setup)),
  memoryBus: safepoint("memoryBus"),
  embeddedBus: safepoint("embeddedBus"),
  natsBus: { ...safepoint("natsBus", "from a NATS publisher"), server: "nats" },
  pi: peer("pi"),
  "openai-agents": peer("OpenAI Agents"),
  "ai-sdk": peer("AI SDK"),
  langgraph: peer("LangGraph"),
  mastra: peer("Mastra", ["unaided"]),
  restate: durablePeer("Restate", "restate", "by an awakeable"),
  temporal: durablePeer("Temporal", "temporal"),
  "temporal-local": durablePeer("Temporal, local activities", "temporal"),
};

/** Ratios are to this one. */
export const YARDSTICK: SubjectName = "openai-sdk";
