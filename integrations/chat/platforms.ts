/** What a platform can do. */
interface Traits {
  /** Characters in one message, with some to spare. */
  chars: number;
  /** Buttons on one card. */
  buttons: number;
  /** Whether a message can be edited. */
  edits: boolean;
}

/** These are Discord's, which has the shortest messages. */
const USUAL: Traits = { chars: 1900, buttons: 15, edits: true };

const TRAITS: Record<string, Partial<Traits>> = {
  slack: { chars: 11_000 },
  teams: { chars: 11_000 },
  telegram: { chars: 4000 },
  whatsapp: { chars: 4000, buttons: 3, edits: false },
};

/** A thread's id starts with its platform. */
export const traitsOf = (thread: string): Traits => ({ ...USUAL, ...TRAITS[thread.split(":")[0] ?? ""] });
