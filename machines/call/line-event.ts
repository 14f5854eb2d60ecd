/** What happens on a line, in the order in which it happens. */
export type LineEvent =
  /** All of the other party's words since their last `final` ones. */
  | { type: "words"; text: string; final: boolean }
  | { type: "key"; key: string }
  /**
   * The carrier has stopped the utterance, and dropped its rest. `played` is the text that was heard, in any spelling.
   * It may lack what was heard on an earlier line.
   */
  | { type: "interrupted"; played: string }
  /** The same text, while the utterance plays on. A line need not report it, but a reconnect is more exact for it. */
  | { type: "progress"; played: string }
  /** The utterance is complete, and the carrier has played all of it. */
  | { type: "played" }
  /** The last event. The call may go on, on another line. */
  | { type: "closed" };
