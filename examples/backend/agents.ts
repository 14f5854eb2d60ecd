import { type AgentDefinition, defineAgent, defineTool, type Model } from "safepoint";
import { z } from "zod";

export const RESEARCHER = "researcher";
const ANALYST = "analyst";

// It awaits its children, where `spawn_agent` would return at once. So the findings come as one result.
const research = defineTool({
  name: "research",
  description: "Give each question to an analyst of its own, all at once, and return their findings.",
  input: z.object({ questions: z.array(z.string().min(1)).min(1).max(5) }),
  idempotent: true,
  async run({ questions }, { spawn, progress, signal }) {
    let left = questions.length;
    const report = (): void => progress(`${left} of ${questions.length} analysts at work`);
    const findings = questions.map(async (question) => {
      const outcome = await spawn({ agent: ANALYST, task: question }).then(
        (finding) => ({ finding }),
        (error: Error) => ({ failure: error.message }),
      );
      // A tool that returns after a Stop counts as a success.
      signal.throwIfAborted();
      left--;
      report();
      return { question, ...outcome };
    });
    report();
    return Promise.all(findings);
  },
});

export const defineAgents = (model: Model): AgentDefinition[] => [
  defineAgent({
    name: RESEARCHER,
    instructions:
      "You are a research assistant. Answer simple questions yourself. Split a broad one into a few " +
      "narrow ones, call research once (not spawn_agent), and sum up the findings. Write plain text, without Markdown.",
    model,
    // Messages wait for the research. With a router, one could change it or be answered beside it.
    router: false,
    tools: [research],
    subagents: [ANALYST],
  }),
  defineAgent({
    name: ANALYST,
    instructions:
      "Answer the one question from what you know, in three sentences. Say what you are unsure of.",
    model,
  }),
];
