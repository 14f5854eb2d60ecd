export { isToCarry, markCarriedRead, recordCarried } from "./carried.ts";
export { answerSchema, MESSAGING_REQUESTS, withMessaging } from "./handle.ts";
export { isPrompt } from "./inbox.ts";
export { type Messaging, messagingSchema, type Person } from "./messaging.ts";
export { messagingPlugins } from "./plugin.ts";
export { type Card, type Failed, type OutgoingMessage, type Transport, TransportError } from "./transport.ts";
