import { z } from "zod";

/** A file of the agent's, in a tool's input. */
export const path = z.string().min(1).describe("Relative to /workspace/project, or under /workspace.");
