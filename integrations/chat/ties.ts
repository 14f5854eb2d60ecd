// What an agent has put in the channel's state: the threads that it follows, and its buttons. It goes with the agent.

import { z } from "zod";
import type { Plugin } from "../../actors/index.ts";
import { buttonKey } from "./buttons.ts";
import type { Session } from "./session.ts";

const tieSchema = z.object({
  thread: z.string(),
  /** For a card: the token in its buttons' ids, and the platform's id for it once it is posted. */
  token: z.string().optional(),
  messageId: z.string().optional(),
  /** The card's approval or question has ended. */
  closed: z.boolean().optional(),
});
export type Tie = z.infer<typeof tieSchema>;

export const tiesPlugin = (name: string, session: () => Promise<Session>): Plugin<Tie> => ({
  name: `${name}-ties`,
  schema: tieSchema,
  async cleanup({ data: { thread, token } }) {
    const { state } = await session();
    await (token ? state.delete(buttonKey(token)) : state.unsubscribe(thread));
  },
});
