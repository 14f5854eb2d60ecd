/** What happens on a simulated call. */
export type SimulatedCallEvent =
  /** A word of the agent's has been played. */
  | { type: "word"; word: string }
  /** An utterance of the agent's is over, and `text` is what was heard of it. */
  | { type: "utterance"; text: string; interrupted: boolean }
  /** The agent has pressed keys. */
  | { type: "keys"; keys: string }
  | { type: "status"; status: SimulatedCall["status"] }
  /** A frame is going to the agent, or has come from it. */
  | { type: "sent" | "received"; frame: Record<string, unknown> };

/** A call on `simulatedTwilio`, with which you play the other party. */
export interface SimulatedCall {
  readonly id: string;
  readonly from: string;
  readonly to: string;
  /** If this call is a transfer, the call that is being transferred. What the two parties say is not simulated. */
  readonly parent: SimulatedCall | undefined;
  readonly status: "ringing" | "in-progress" | "completed" | "busy" | "no-answer" | "canceled" | "failed";
  /** Exactly the text that has been played so far, by utterance. */
  readonly heard: readonly string[];
  /** The keys that the agent has pressed. */
  readonly keys: string;
  /** Whether the agent is speaking. */
  readonly isSpeaking: boolean;
  /** Whether a WebSocket to a worker is open. */
  readonly isConnected: boolean;
  /** Picks up. Like `refuse` and `hangUp`, it resolves after a `flush`. */
  answer(): Promise<void>;
  refuse(status: "busy" | "no-answer" | "failed"): Promise<void>;
  hangUp(): Promise<void>;
  /**
   * Interrupts the agent, and speaks word by word. The agent's text that arrives meanwhile is not played. It resolves
   * when the last word has been sent, or the call is over.
   */
  say(text: string): Promise<void>;
  /** Interrupts the agent with no words. */
  noise(): void;
  /** Presses keys, which interrupts the agent. */
  press(keys: string): void;
  /** Cuts the WebSocket, as a network fault would. The stand-in reconnects at once, then after 0.5 s and 1 s more. */
  drop(): void;
  /** Tells `listener` of each event as it happens. Returns a function that stops that. */
  watch(listener: (event: SimulatedCallEvent) => void): () => void;
  /** Resolves when this call's requests have been answered, and its frames have arrived both ways. It moves no clock. */
  flush(): Promise<void>;
}
