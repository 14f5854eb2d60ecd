import type { StoredMessage } from "../../bus/bus.ts";
import { decodeCommand } from "../../bus/command.ts";
import { followIdentity } from "../../plugins/identity/addresses.ts";
import { mark } from "../../plugins/messaging/delivery.ts";
import { followSchedules } from "../../plugins/schedules/schedules.ts";
import type { Agent } from "../agent/agent.ts";
import { inject } from "./admission.ts";

/** These do no harm when they come twice, so they need not wait behind a backlog. */
const MAY_OVERTAKE = new Set(["wake", "approve", "mark", "expect"]);

/** Carries out a letter from the `control` lane. */
export function handleCommand(
  agent: Agent,
  { body, seq, id = `inbox:${seq}` }: StoredMessage,
  { early = false } = {},
): void {
  const order = agent.seen.has(id) ? undefined : decodeCommand(body);
  if (!order || (early && !MAY_OVERTAKE.has(order.command))) return;
  const { send, journal } = agent;
  journal.touch();
  switch (order.command) {
    case "wake":
      // The clock of the worker that rang the alarm may be ahead of ours.
      send({ type: "alarm", now: Math.max(order.at, agent.clock.now()) });
      break;
    case "follow":
      followDefinition(agent, order.edition);
      break;
    case "create":
      welcome(agent);
      break;
    case "resume":
      send({ type: "resume" });
      break;
    case "approve":
      send({
        type: "approval.given",
        id: order.callId,
        approved: order.approved,
        reason: agent.secrets.maskJson(order.reason),
      });
      break;
    case "mark":
      mark(agent, order.message, order.state);
      break;
    case "expect":
      agent.secrets.expect();
      break;
    case "answer":
      takeAnswer(agent, { id, task: order.message, text: agent.secrets.mask(order.text) });
      break;
    case "partial":
      // A sub-agent has no user.
      if (!agent.thinkAhead || agent.context().parent || journal.damage) break;
      welcome(agent);
      agent.thinkAhead.hear(agent.secrets.mask(order.text));
      break;
    case "reset":
      send({ type: "cancel", mode: "halt" });
      send({ type: "reset" });
      if (journal.damage) journal.replace();
      journal.publish({ type: "settled", id, status: "answered", text: "" });
      break;
    case "delete":
      agent.secrets.revoke();
      send({ type: "cancel", mode: "halt" });
      send({ type: "delete", id });
      send({ type: "review" });
  }
}

/** Begins the life of an agent that has had no event before. */
export function welcome(agent: Agent): void {
  if (agent.context().created) return;
  agent.send({ type: "created" });
  followDefinition(agent);
}

/** Brings what the agent has stored of its definition up to date. `announced` is an edition that it is told of. */
export function followDefinition(agent: Agent, announced = 0): void {
  followSchedules(agent, announced);
  followIdentity(agent);
}

/** An answer is the user's own word, which news of a task from anyone else never is. */
function takeAnswer(agent: Agent, { id, task, text }: { id: string; task: string; text: string }): void {
  const call = agent.context().calls.find((each) => each.id === task && each.task === "running");
  if (!call) return;
  mark(agent, task, "read");
  const news = { id: task, status: "completed" } as const;
  inject(agent, {
    id,
    type: "user.input",
    source: { type: "user" },
    content: text,
    task: { ...news, name: call.name, answered: true },
  });
  agent.send({ type: "task.news", ...news, content: text });
}
