// This entry point runs in a browser, so nothing in this folder imports from outside it.
export type { ChatData, ChatMetadata, ChatState, MessageFate } from "./protocol.ts";
export { AgentTransport, type AgentTransportOptions } from "./transport.ts";
