/** Marks an envelope that the runtime has made of a channel's event. No JSON can hold a symbol, so no payload can set it. */
export const FROM_CHANNEL = Symbol("from a channel");
