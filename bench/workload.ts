/** What a conversation tells the mock server to do. It goes in a user's message. */
export interface Plan {
  id: string;
  /** Model calls. Each but the last calls the tool. */
  steps: number;
  /** How long the server waits before each reply. */
  delayMs?: number;
  /** How long it waits after each chunk of text. Without this, the whole reply arrives at once. */
  gapMs?: number;
}

export const planText = ({ id, steps, delayMs = 0, gapMs = 0 }: Plan): string =>
  `PLAN id=${id} steps=${steps} delay=${delayMs} gap=${gapMs}`;

/** After this message the server only answers in text. It repeats the id, since a subject may forget the plan. */
export const interruptionText = (id: string): string => `INSTEAD id=${id}`;

/** The text chunks of each reply. */
export const WORDS = Array.from({ length: 16 }, (_, index) => `word${index} `);

export const LATE_RESULT = "LATE_RESULT";

export const INSTRUCTIONS = "You are a helpful agent.";
export const TOOL = { name: "work", description: "Does some work." };
export const TOOL_PARAMETERS = {
  type: "object",
  properties: { id: { type: "string" } },
  required: ["id"],
  additionalProperties: false,
};

/** Above the longest conversation, for each subject that limits its steps. */
export const MAX_STEPS = 2000;

/** Milliseconds on the machine's monotonic clock, which is the same in every process. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e6;

export const quantile = (values: readonly number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)] ?? Number.NaN;

export const mean = (values: readonly number[]): number =>
  values.reduce((sum, each) => sum + each, 0) / values.length;

export const median = (values: readonly number[]): number =>
  (quantile(values, 0.5) -
    quantile(
      values.map((each) => -each),
      0.5,
    )) /
  2;

export const WEBHOOK_TOKEN = "for-the-benchmark-on-loopback";
