import { randomUUID } from "node:crypto";
import { idOf, type StoredMessage } from "../../bus/bus.ts";
import { decodeCommand } from "../../bus/command.ts";
import type { DecodedEvent } from "../../bus/envelope.ts";
import { lastActivity } from "../../bus/last-activity.ts";
import { isEngaged } from "../../machines/idleness.ts";
import { isQueueFull } from "../../machines/rules/queue.ts";
import { answerOf, openQuestions } from "../../machines/typed-answer.ts";
import type { Agent } from "../agent/agent.ts";
import { ensureCreated } from "../agent/agent.ts";
import { receiveRelay } from "../calls/relay.ts";
import { noteHeard } from "../thinking/heard.ts";

/** These do no harm when they come twice, so they need not wait behind a backlog. */
const MAY_OVERTAKE = new Set(["wake", "approve", "relay", "expect", "heard"]);

const isRelayed = (agent: Agent, id: string): boolean =>
  agent.context().inquiries.some((inquiry) => inquiry.id === id && inquiry.via);

/** Carries out a message from the `control` lane. */
export function handleCommand(
  agent: Agent,
  message: StoredMessage,
  { early = false, inject }: { early?: boolean; inject(event: DecodedEvent): void },
): "pending" | undefined {
  const id = idOf(message);
  const given = agent.restored.seen.has(id) ? undefined : decodeCommand(message.body);
  if (!given || (early && !("body" in given) && !MAY_OVERTAKE.has(given.command))) return undefined;
  const { send, journal, thinking } = agent;
  agent.write();
  if ("body" in given) {
    agent.plugins.command(given, { early });
    return undefined;
  }
  switch (given.command) {
    case "wake":
      // The clock of the worker that sent the alarm may be ahead of ours.
      send({ type: "alarm", now: Math.max(given.at, agent.clock.now()) });
      break;
    case "create":
      ensureCreated(agent);
      break;
    case "resume":
      send({ type: "resume" });
      break;
    case "approve": {
      const { command: _, callId, approved, ...decider } = given;
      const response = { approved, decider: agent.secrets.maskJson(decider) };
      if (isRelayed(agent, callId)) send({ type: "inquiry.forward", id: callId, response });
      else send({ type: "approval.given", id: callId, ...response });
      break;
    }
    case "relay":
      receiveRelay(agent, given, message.seq);
      break;
    case "reply":
      if (openQuestions(agent.context()).some(({ id }) => id === given.id))
        inject({ id: `answer:${given.id}`, event: answerOf(given) });
      break;
    case "expect":
      agent.secrets.expect();
      break;
    case "heard":
      noteHeard(agent, given);
      break;
    case "partial": {
      const { text, source = "user" } = given;
      // A sub-agent has no user.
      if (!thinking.ahead || (source === "user" && agent.context().parent) || journal.damage) break;
      ensureCreated(agent);
      thinking.ahead.onPartialInput(agent.secrets.mask(text), source);
      break;
    }
    case "reset":
      send({ type: "cancel", mode: "halt" });
      send({ type: "reset" });
      if (journal.damage) journal.replace();
      agent.write({ output: { type: "settled", id, status: "answered", text: "" } });
      break;
    case "rewind":
    case "seed":
      return agent.edits.take(id, given);
    case "sync":
      agent.write({ output: { type: "settled", id, status: "answered", text: "" } });
      break;
    case "delete":
      startDelete(agent, id);
  }
  return undefined;
}

function startDelete({ secrets, send }: Agent, id: string): void {
  secrets.revoke();
  send({ type: "cancel", mode: "halt" });
  send({ type: "delete", id });
  send({ type: "review" });
}

export async function deleteIfIdle(agent: Agent, ms: number, asker: string): Promise<number> {
  const { bus, key, journal, inbox } = agent;
  const [seq, since] = [journal.seq, agent.clock.now() - ms];
  const left = (await lastActivity(bus, key, { since, asker })) - since;
  await inbox.caughtUp();
  if (agent.isEnding()) return 0;
  // Nothing is awaited from here on, so no event comes between this check and the delete.
  const isIdle = journal.seq === seq && !isEngaged({ state: agent.state(), context: agent.context() }, asker);
  if (!isIdle || !inbox.isEmpty || journal.hasRested || left > 0) return left > 0 ? Math.min(left, ms) : ms;
  startDelete(agent, randomUUID());
  return 0;
}

/** A rewind halts the work at once, as a halt does, even from behind a full queue. */
export function overtakes(agent: Agent, { body, seq }: StoredMessage): boolean {
  const given = isQueueFull(agent.context()) && !agent.edits.isReading ? decodeCommand(body) : undefined;
  if (!given || !("before" in given) || !agent.edits.holds(given.before)) return false;
  agent.send({
    type: "cancel",
    mode: "halt",
    ahead: { id: String(seq), strategy: "cancel", rule: "interrupt" },
  });
  return true;
}
