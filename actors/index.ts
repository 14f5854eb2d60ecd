// The kernel's entry. Plugins, models and integrations import nothing else of the kernel, and all of it is public.
export type { Address } from "../base/address.ts";
export type { Attachment } from "../base/attachment.ts";
export type { Clock } from "../base/clock.ts";
export { type ErrorCode, ModelError, SafepointError } from "../base/error.ts";
export type { InboxItem } from "../base/inbox-item.ts";
export type { Json } from "../base/json.ts";
export type { Logger } from "../base/log.ts";
export { quote } from "../base/text.ts";
export type { Bus } from "../bus/bus.ts";
export type { SeedOptions } from "../bus/edit-requests.ts";
export type { FindOptions, FoundAgent, FoundAgents } from "../bus/find.ts";
export type { HistoryMessage, HistoryOptions } from "../bus/history.ts";
export type { Budget } from "../machines/budget.ts";
export type { AgentState } from "../machines/context.ts";
export type { AgentEvent, Metadata, Strategy } from "../machines/event.ts";
export type { LateResults, Message, Native, ToolCall, ToolSpec, Usage } from "../machines/message.ts";
export type { Need } from "../machines/needs.ts";
export type { Delta, Outcome, Output } from "../machines/output.ts";
export type { OpenQuestion } from "../machines/relay.ts";
export type { AgentStatus, Task } from "../machines/status.ts";
export type { Lifecycle } from "../machines/step.ts";
export type { Envelope } from "./client/envelope.ts";
export type { AgentHandle, DataOutcome, Receipt, SendOptions } from "./client/handle.ts";
export type { AgentDefinition, AgentRef, DefinedAgent, PerAgent } from "./definition.ts";
export type { Limits } from "./limits.ts";
export { Interruption, type Model, type ModelCall, type ModelReply, type ModelRequest } from "./model.ts";
export type { AgentObserver, ObservedAgent } from "./observer.ts";
export type {
  AlarmResult,
  Plugin,
  PluginAgent,
  PluginEvent,
  PluginHost,
  PluginRecord,
  ToolDecision,
} from "./plugin/plugin.ts";
export type { Runtime, RuntimeOptions } from "./runtime.ts";
export { defineTool, type Tool, type ToolContext, type ToolOptions } from "./tools/tool.ts";
