import { readdirSync, readFileSync } from "node:fs";
import { openWorkspace, sandboxTools } from "safepoint/sandbox";
import { findProgram } from "../../sandbox/isolation/launch.ts";
import { call, start, tempDir } from "./harness.ts";

/** For `describe.skipIf(!there)(title)`. A missing program fails in CI, and elsewhere the title names it. */
export function needs(title, ...programs) {
  const missing = programs.filter((name) => !findProgram(name));
  const problem = `${missing.join(", ")} not installed. Run: npm run setup`;
  if (missing.length > 0 && process.env.CI) throw new Error(problem);
  return {
    there: missing.length === 0,
    title: missing.length > 0 ? `${title} (skipped: ${problem})` : title,
  };
}

/**
 * An agent with sandbox tools, whose model makes whichever call the test asks for. `use` resolves with what the
 * model is told of the call; for a background tool, that is its placeholder.
 */
export async function withSandbox({ definition, ...given } = {}) {
  const options = { dir: tempDir(), ...given };
  const script = ({ messages }) => {
    const { role, text } = messages.at(-1);
    const asked = role === "user" && /^Call (\w+) (.*)$/m.exec(text);
    return asked ? call(asked[1], JSON.parse(asked[2])) : "Noted.";
  };
  const started = await start({ script, router: false, tools: sandboxTools(options), ...definition });
  async function use(name, input = {}, agent = started.agent) {
    const outputs = agent.outputs();
    const asked = agent.ask(`Call ${name} ${JSON.stringify(input)}`);
    let callId;
    for await (const output of outputs) {
      if (output.type !== "tool") continue;
      if (output.status === "started" && output.name === name) callId ??= output.callId;
      else if (
        output.name === name &&
        (callId ?? output.callId) === output.callId &&
        output.status !== "notice"
      ) {
        await asked;
        return output.text;
      }
    }
  }
  return {
    ...started,
    options,
    use,
    shell: (command, agent) => use("run_shell", { command }, agent),
    workspace: openWorkspace(options, started.agent),
  };
}

export async function auditOf(workspace) {
  const records = [];
  for await (const record of workspace.audit()) records.push(record);
  return records;
}

/** The live processes on this machine whose command line holds `mark`. */
export const processesWith = (mark) =>
  readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .filter((pid) => {
      try {
        return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(mark);
      } catch {
        return false;
      }
    });

/** A number of seconds to sleep for, which no other test's process has in its command line. */
export const uniqueSeconds = () => `${1000 + Math.floor(Math.random() * 1000)}.${process.pid}${Date.now()}`;

/** Has the agent serve `page` on its own port 8000, and waits until its next command can connect. */
export async function serveOwn({ use, shell }, page) {
  const reply = `HTTP/1.1 200 OK\\r\\ncontent-type: text/html\\r\\ncontent-length: ${page.length}\\r\\n\\r\\n${page}`;
  const server = `socat TCP-LISTEN:8000,bind=127.0.0.1,fork SYSTEM:'sed -n /^.$/q; cat /tmp/reply' 2>/dev/null`;
  await use("monitor_shell", { command: `printf '${reply}' >/tmp/reply; ${server}` });
  await shell("until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.01; done");
}
