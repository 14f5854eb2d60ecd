import { jsonSchemas, type SchemaName } from "./json-schemas.ts";

type MessageName = SchemaName | "text" | "empty";

interface Topic {
  description: string;
  messages: MessageName[];
  reply?: SchemaName;
}

const OPTIONAL = "A worker that may not subscribe to it runs without it.";

/** Keyed by the second token of the subject. */
const RECEIVED: Record<string, Topic> = {
  input: {
    description: "Stores an event, even while no worker runs. Publish it as a request to get a receipt.",
    messages: ["envelope", "text"],
    reply: "receipt",
  },
  interrupt: {
    description: "Stores an urgent event. An empty body is a halt, and a bad one still halts.",
    messages: ["interrupt", "text", "empty"],
    reply: "receipt",
  },
  ask: {
    description: "Stores an input, and replies when it settles.",
    messages: ["envelope", "text"],
    reply: "ask-reply",
  },
  partial: {
    description: "Gives the start of an unfinished message, to think about.",
    messages: ["text"],
    reply: "done-reply",
  },
  status: { description: "Tells what the agent is doing.", messages: ["empty"], reply: "status-reply" },
  history: {
    description: "Reads a page of messages for display.",
    messages: ["history-request", "empty"],
    reply: "history-reply",
  },
  delete: {
    description: "Halts the agent, and removes its data and its descendants.",
    messages: ["empty"],
    reply: "done-reply",
  },
  resume: { description: "Has a parked agent go on.", messages: ["empty"], reply: "done-reply" },
  reset: {
    description: "Halts the agent, and has its model forget all.",
    messages: ["empty"],
    reply: "done-reply",
  },
  heard: {
    description: `Says how much of a message has reached the person. ${OPTIONAL}`,
    messages: ["heard-request"],
    reply: "done-reply",
  },
  rewind: {
    description: `Halts the agent, and goes back to just before an event. ${OPTIONAL}`,
    messages: ["rewind-request"],
    reply: "done-reply",
  },
  fork: {
    description: `Copies the conversation to a new agent. ${OPTIONAL}`,
    messages: ["fork-request"],
    reply: "done-reply",
  },
  seed: {
    description: `Gives a new agent a conversation. ${OPTIONAL}`,
    messages: ["seed-request"],
    reply: "done-reply",
  },
  approve: { description: "Decides on a call.", messages: ["approve-request"], reply: "done-reply" },
  inbox: {
    description: "Lists the agent's messages to its person.",
    messages: ["empty"],
    reply: "inbox-reply",
  },
  mark: {
    description: "Marks a message as delivered or read.",
    messages: ["mark-request"],
    reply: "done-reply",
  },
  answer: { description: "Answers a question.", messages: ["answer-request"], reply: "done-reply" },
  command: {
    description: "Stores a command for a plugin. Only a kind whose own plugins have commands responds.",
    messages: ["plugin-request"],
    reply: "done-reply",
  },
  query: {
    description: "Runs a plugin's query. Only a kind whose own plugins have queries responds.",
    messages: ["plugin-request"],
    reply: "query-reply",
  },
};

const SENT: Record<"output" | "delta", Topic> = {
  output: { description: "Stored outputs. Ignore types that you do not know.", messages: ["output"] },
  delta: { description: "Streamed text, progress and changes of state. Not stored.", messages: ["delta"] },
};

const TOPICS = Object.entries({ ...RECEIVED, ...SENT });

const refs = (section: string, names: string[]) =>
  Object.fromEntries(names.map((name) => [name, { $ref: `#/components/${section}/${name}` }]));

const channels = TOPICS.flatMap(([topic, { messages, reply }]) => {
  const address = `agent.${topic}.{kind}.{name}`;
  const channel = {
    address,
    parameters: refs("parameters", ["kind", "name"]),
    messages: refs("messages", messages),
  };
  if (!reply) return [[topic, channel]];
  const inbox = {
    address: null,
    description: "The request's reply subject.",
    messages: refs("messages", [reply]),
  };
  return [
    [topic, channel],
    [`${topic}-reply`, inbox],
  ];
});

const operations = TOPICS.map(([topic, { description, reply }]) => [
  topic,
  {
    action: topic in SENT ? "send" : "receive",
    description,
    channel: { $ref: `#/channels/${topic}` },
    ...(reply && { reply: { channel: { $ref: `#/channels/${topic}-reply` } } }),
  },
]);

const jsonMessages = jsonSchemas.map(({ name, file, schema }) => [
  name,
  { summary: schema.description, payload: { $ref: `./${file}` } },
]);

export const asyncApi = {
  asyncapi: "3.0.0",
  info: {
    title: "Safepoint",
    version: "1",
    description:
      "The wire of a Safepoint worker, from the worker's side. " +
      "If the bus has a namespace, each address starts with it and a dot. " +
      "Bodies are UTF-8. In a request's JSON, null is the same as leaving a key out, except within a plugin's body. " +
      "On input, interrupt and ask, the W3C headers traceparent and tracestate are read in any letter case, " +
      "and a malformed one is ignored.",
    license: { name: "MIT" },
  },
  defaultContentType: "application/json",
  servers: { local: { host: "127.0.0.1:4222", protocol: "nats" } },
  channels: Object.fromEntries(channels),
  operations: Object.fromEntries(operations),
  components: {
    parameters: {
      kind: { description: 'The name of its definition: 1 to 64 letters, digits, "_" and "-".' },
      name: {
        description:
          "The agent's name. Percent-encode Unicode whitespace, U+FEFF, control characters, `.`, `*`, `>` and `%` " +
          "as UTF-8 with upper-case digits, and nothing else. It may then take 512 bytes.",
      },
    },
    messages: {
      ...Object.fromEntries(jsonMessages),
      text: {
        summary: "A message from the user. Text that starts with `{` must go in an envelope.",
        contentType: "text/plain",
        payload: { type: "string", pattern: "^\\s*[^\\s{]" },
      },
      empty: { summary: "No body.", contentType: "text/plain", payload: { type: "string", maxLength: 0 } },
    },
  },
};
