// The files of a new project.

/** With a client for each provider, so that any key works. A test keeps the versions equal to those that we test. */
export const DEPENDENCIES = {
  "@ai-sdk/google": "^3.0.152",
  "@anthropic-ai/sdk": "^1.25.0",
  openai: "^6.49.0",
  zod: "^4.6.7",
};

const asJson = (value: object): string => `${JSON.stringify(value, null, 2)}\n`;

export const manifest = ({ module, safepoint }: { module: string; safepoint: string }): string =>
  asJson({
    private: true,
    type: "module",
    scripts: {
      start: `safepoint chat --module ${module}`,
      dev: `safepoint serve ${module} --watch --inspect`,
    },
    dependencies: { ...DEPENDENCIES, safepoint },
    devDependencies: { "@types/node": "^20.19.43" },
  });

export const TSCONFIG = asJson({
  compilerOptions: {
    target: "es2023",
    module: "nodenext",
    types: ["node"],
    strict: true,
    skipLibCheck: true,
    allowImportingTsExtensions: true,
    noEmit: true,
  },
});

export const GITIGNORE = "node_modules/\n.safepoint/\n.env\n";

export const ENV = `# Fill in one key to use a real model. Never commit this file.
OPENAI_API_KEY=
ANTHROPIC_API_KEY=
GEMINI_API_KEY=

# To choose the model, set one of these. The defaults are in the agent's file.
# OPENAI_MODEL=
# ANTHROPIC_MODEL=
# GEMINI_MODEL=
`;

export const AGENT = `import { defineAgent, defineTool, type Model, modelFromEnv } from "safepoint";
import { z } from "zod";

const sendMail = defineTool({
  name: "send_mail",
  description: "Send a mail.",
  input: z.object({ to: z.string(), text: z.string() }),
  needsApproval: true,
  run: ({ to }) => \`No mail went to \${to}, since this tool is only an example.\`,
});

/** It answers until .env has a key. */
const standIn: Model = {
  async generate({ messages }) {
    const last = messages.at(-1);
    if (last?.role === "tool") return { text: \`The tool said: \${last.text}\`, calls: [] };
    if (last?.role === "user" && /^mail\\b/i.test(last.text)) {
      const input = { to: "bob@example.com", text: last.text };
      return { text: "", calls: [{ name: "send_mail", arguments: JSON.stringify(input) }] };
    }
    return { text: 'I am a stand-in until .env has a key. Say "mail" to see an approval.', calls: [] };
  },
};

// Unless a *_MODEL variable names a model, the first provider that has a key gets its default.
const { env } = process;
const defaults = Object.entries({ OPENAI: "gpt-5.4-mini", ANTHROPIC: "claude-haiku-4-5", GEMINI: "gemini-flash-latest" });
const [provider, name] = defaults.find(([each]) => env[\`\${each}_API_KEY\`]) ?? [];
if (provider && !defaults.some(([each]) => env[\`\${each}_MODEL\`])) env[\`\${provider}_MODEL\`] = name;

const model = await modelFromEnv({ defaultModel: standIn });

export default defineAgent({
  name: "assistant",
  instructions: "You are a helpful assistant. Keep your answers short.",
  model,
  // The router decides what a message does to a busy agent. The stand-in cannot, so messages queue.
  router: model !== standIn && model,
  tools: [sendMail],
});
`;
