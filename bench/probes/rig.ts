import { randomUUID } from "node:crypto";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentHandle } from "../../index.ts";
import type { Sighting } from "../mock-server.ts";
import { type Launch, SUBJECTS } from "../subjects/catalog.ts";
import type { Conversation, Subject, Variant } from "../subjects/subject.ts";
import { LATE_RESULT, type Plan, planText, WORDS } from "../workload.ts";

/** A conversation whose tool has started. The tool ignores its signal, and returns only on `release`. */
export interface Stuck {
  id: string;
  conversation: Conversation;
  signal: AbortSignal | undefined;
  release(): void;
}

const REPLY_LENGTH = WORDS.join("").length;

/** For the probes that only Safepoint can run. */
export function handleOf(conversation: Conversation): AgentHandle {
  if ("handle" in conversation) return conversation.handle as AgentHandle;
  throw new Error("This subject is not Safepoint.");
}

/** A subject in this process, and the means to drive it. */
export type Rig = Awaited<ReturnType<typeof createRig>>;

export async function createRig(launch: Launch) {
  const holds = new Map<string, (signal: AbortSignal | undefined) => Promise<string>>();
  const subject: Subject = await SUBJECTS[launch.name].load(
    { baseURL: launch.baseURL, work: async ({ id }, signal) => holds.get(id)?.(signal) ?? "ok" },
    launch,
  );

  return {
    subject,

    /** A whole turn of a new conversation. It throws unless all the text reached the listener. */
    async converse(plan: Omit<Plan, "id">): Promise<Conversation> {
      let heard = 0;
      const onText = (text: string): void => {
        heard += text.length;
      };
      const conversation = subject.open({ onText, variant: "unaided" });
      await conversation.send(planText({ id: randomUUID(), ...plan }));
      const expected = REPLY_LENGTH * plan.steps;
      if (heard !== expected) throw new Error(`${launch.name} passed on ${heard} of ${expected} characters.`);
      return conversation;
    },

    stick: (variant: Variant): Promise<Stuck> =>
      new Promise((resolve, reject) => {
        const id = randomUUID();
        const conversation = subject.open({ onText() {}, variant });
        holds.set(id, (signal) => {
          holds.delete(id);
          return new Promise((end) => resolve({ id, conversation, signal, release: () => end(LATE_RESULT) }));
        });
        conversation.send(planText({ id, steps: 2 })).catch(reject);
      }),

    /** Asks the mock server which requests have followed an interruption. */
    sightings: (route: "next" | "seen", id: string): Promise<Sighting[]> =>
      new Promise((resolve, reject) => {
        const url = new URL(`/${route}/${id}`, launch.baseURL);
        get(url, (response) => resolve(json(response) as Promise<Sighting[]>)).on("error", reject);
      }),

    /** Long enough for agents at rest to leave memory. It is the same for every subject. */
    rest: (): Promise<void> => sleep(2 * (launch.idleMs ?? 0)),
  };
}
