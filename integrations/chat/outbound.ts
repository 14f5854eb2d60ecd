// Decides what an agent's outputs put in which thread.

import { randomBytes } from "node:crypto";
import type { AgentEvent, InboxItem, Output, Plugin, PluginAgent } from "../../actors/index.ts";
import { isToCarry, markCarriedRead } from "../../plugins/messaging/index.ts";
import { cut, oneLine } from "../transports/text.ts";
import { DECISIONS } from "./buttons.ts";
import { fenced, plainly } from "./markdown.ts";
import { Origins, type Threads, threadsSchema } from "./origins.ts";
import { traitsOf } from "./platforms.ts";
import { enqueue, type PostContent, postsPlugin } from "./posts.ts";
import { adapterFor, type Session, type Settings } from "./session.ts";
import { tiesPlugin } from "./ties.ts";

const BRIEFING =
  "You talk with people in a chat app. What you write in answer to them, and to your own timers and tasks, is " +
  "posted in their thread, so do not also send it with a tool. Everyone in that thread can read it.";

const FAILED = "Sorry, something went wrong, and I could not finish that. Please try again.";

const LABEL = { max: 60 };

type Agent = PluginAgent<Threads>;
type Of<Type> = Extract<Output, { type: Type }>;

/** The plugins that carry an agent's words to its threads. `session` resolves once the channel has started. */
export function outboundPlugins(settings: Settings, session: () => Promise<Session>): Plugin<unknown>[] {
  const { name } = settings;
  const ties = tiesPlugin(name, session);
  const posts = postsPlugin(name, session, ties);

  /** A subscriber gets a thread's messages too, but is no party to it. */
  const threadOf = ({ channel, subscribed, source }: AgentEvent): string | undefined =>
    channel === name && !subscribed && typeof source.thread === "string" ? source.thread : undefined;

  /** A listener for agents that have a thread, and for what happens now: a fork or a rewind repeats old outputs. */
  const live =
    <Event extends object>(listener: (event: Event, origins: Origins, agent: Agent) => void) =>
    (event: Event, agent: Agent): void => {
      const origins = new Origins(agent);
      if (!isPast(event) && origins.hasThread && agent.stage !== "deleting") listener(event, origins, agent);
    };

  function post(agent: Agent, key: string, content: PostContent): void {
    const { thread, card } = content;
    const cards = agent.for(ties).records;
    if (card && !cards.get(`card:${card.id}`))
      cards.put({ id: `card:${card.id}`, data: { thread, token: randomBytes(12).toString("base64url") } });
    enqueue(agent.for(posts), key, content);
  }

  function close(agent: Agent, id: string, text: string): void {
    const cards = agent.for(ties).records;
    const card = cards.get(`card:${id}`);
    if (!card || card.data.closed) return;
    cards.put({ ...card, data: { ...card.data, closed: true } });
    post(agent, `close:${id}`, { thread: card.data.thread, closes: { id, text } });
  }

  /** Under one key, so that a turn which fails for several messages says so once. */
  function apologise(agent: Agent, threads: Threads): void {
    for (const thread of threads) post(agent, "failed", { thread, markdown: FAILED });
  }

  const say = live((said: Of<"reply" | "message">, origins, agent) => {
    if (!said.text.trim()) return;
    for (const thread of origins.ofTurn(said))
      post(agent, `said:${said.messageId}`, { thread, markdown: said.text });
  });

  const listeners: Plugin<Threads>["on"] = {
    input(input, agent) {
      if (isPast(input) || agent.stage === "deleting") return;
      const { event, strategy } = input;
      const origins = new Origins(agent);
      const thread = threadOf(event);
      if (thread) {
        origins.meet(thread, event);
        const { records } = agent.for(ties);
        if (!event.source.direct && !records.get(thread)) records.put({ id: thread, data: { thread } });
        if (event.source.type === "user") markCarriedRead(agent, name);
      }
      if (origins.hasThread && strategy !== "record" && strategy !== "ignore") origins.open(event, thread);
    },
    message: say,
    reply: say,
    settled: live(({ id, status }, origins, agent) => {
      const threads = origins.settle(id);
      if (status === "failed") apologise(agent, threads);
    }),
    turnEnded: live(({ status }, origins, agent) => {
      const threads = origins.endTurn();
      if (status === "failed") apologise(agent, threads);
    }),
    tool: live((call, origins) => {
      if (call.status === "started" || call.status === "background") origins.startCall(call.callId, call);
    }),
    callEnded: live(({ callId, status, text }, origins, agent) => {
      origins.endCall(callId);
      const answer = plainly(cut(text.slice(0, 200), LABEL));
      close(agent, callId, status === "ok" ? `Answered: ${answer}` : "This is no longer open.");
    }),
    questionEnded: live(({ question }, _, agent) => close(agent, question.id, "This is no longer open.")),
    outgoing: live(({ message }, origins, agent) => {
      const thread = isToCarry(message) && origins.forPerson(message.id, message.agent);
      if (thread) post(agent, `message:${message.id}`, messagePost(settings, thread, message));
    }),
    approval: live((approval, origins, agent) => {
      const { callId } = approval;
      if (!approval.agent) origins.startCall(callId, approval);
      const thread = origins.forPerson(callId, approval.agent);
      if (thread) post(agent, `approval:${callId}`, { thread, ...approvalPost(settings, approval) });
    }),
    decision: live((decision, _, agent) => close(agent, decision.callId, outcomeOf(decision))),
  };

  const conversation: Plugin<Threads> = {
    name: `${name}-threads`,
    schema: threadsSchema,
    on: listeners,
    prompt(agent, events) {
      const origins = new Origins(agent);
      if (!origins.hasThread) return undefined;
      origins.read(events);
      for (const thread of new Set(
        events.flatMap((event) => (!event.context?.edited && threadOf(event)) || []),
      )) {
        // The indicator is a courtesy, so its failure is not worth a report.
        session()
          .then((running) => adapterFor(running, thread)?.startTyping(thread))
          .catch(() => {});
      }
      return { system: BRIEFING };
    },
  };
  return [conversation, posts, ties];
}

const isPast = (event: object): boolean => Boolean(Object(event).copied || Object(event).dropped);

function messagePost(settings: Settings, thread: string, message: InboxItem): PostContent {
  const { id, title = "", text, attachments = [], question } = message;
  const links = attachments.flatMap((file) => ("url" in file && /^https?:/.test(file.url) ? file.url : []));
  const options = question?.secret || !settings.instruct ? [] : (question?.options ?? []);
  // Buttons for only some of the options would hide the others.
  const labels = (options.length > traitsOf(thread).buttons ? [] : options).map(
    (option, index) => cut(oneLine(option), LABEL) || String(index + 1),
  );
  return {
    thread,
    about: { message: id },
    markdown: [text.startsWith(title) ? "" : `**${oneLine(title)}**`, text, ...links]
      .filter(Boolean)
      .join("\n\n"),
    files: attachments.flatMap(({ name = "attachment", mediaType, ...file }) =>
      "blob" in file ? { name, mediaType, blob: file.blob } : [],
    ),
    ...(labels.length > 0 && { card: { type: "question", id, text: "Choose one:", labels } }),
  };
}

/** Where nobody may decide, the thread does not learn what the call is. */
function approvalPost(settings: Settings, approval: Of<"approval">): Omit<PostContent, "thread"> {
  if (!settings.approve) return { markdown: "I need an approval before I can go on." };
  const { callId, name, reason, agent } = approval;
  return {
    about: { approval: callId },
    markdown: `\`${name}\`${agent ? `, by \`${agent.kind}\`,` : ""} needs approval.\n\n${fenced(approval.arguments)}\n\n${reason}`,
    card: { type: "approval", id: callId, text: `Approve ${plainly(name)}?`, labels: DECISIONS },
  };
}

function outcomeOf({ name, approved, cause, by }: Of<"decision">): string {
  if (cause !== "decided")
    return `${plainly(name)}: ${cause === "expired" ? "nobody decided in time" : "stopped"}.`;
  const decider = by && plainly(by.replace(/ \(\w+:[^(]*\)$/, ""));
  return `${plainly(name)}: ${approved ? "approved" : "denied"}${decider ? ` by ${decider}` : ""}.`;
}
