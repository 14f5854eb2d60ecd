export type { AgentStatus } from "./actors/agent/status.ts";
export type { Envelope } from "./actors/client/envelope.ts";
export { fromAgent } from "./actors/client/from-agent.ts";
export type { AgentHandle, SendOptions } from "./actors/client/handle.ts";
export type { HistoryMessage, HistoryOptions } from "./actors/client/history.ts";
export { type AgentDefinition, type AgentRef, defineAgent } from "./actors/definition.ts";
export type { Limits } from "./actors/limits.ts";
export type { Model, ModelCall, ModelReply, ModelRequest, ToolSpec, Usage } from "./actors/model.ts";
export { createRuntime, type Runtime, type RuntimeOptions } from "./actors/runtime.ts";
export { defineTool, type Task, type Tool, type ToolContext } from "./actors/tools/tool.ts";
export type { Address } from "./base/address.ts";
export type { Attachment } from "./base/attachment.ts";
export type { Clock } from "./base/clock.ts";
export { type ErrorCode, SafepointError } from "./base/error.ts";
export type { InboxItem } from "./base/inbox-item.ts";
export type { Json } from "./base/json.ts";
export type { Logger } from "./base/log.ts";
export type { Bus } from "./bus/bus.ts";
export { type EmbeddedBusOptions, embeddedBus, memoryBus } from "./bus/local/local-bus.ts";
export { type NatsBusOptions, natsBus } from "./bus/nats/nats-bus.ts";
export {
  type AgentProtocolOptions,
  type AgentProtocolService,
  serveAgentProtocol,
} from "./integrations/agent-protocol/serve.ts";
export { type FolderOptions, folderChannel } from "./integrations/channels/folder/folder-channel.ts";
export type { FileContent } from "./integrations/channels/folder/intake.ts";
export { type NatsChannelOptions, natsChannel } from "./integrations/channels/nats-channel.ts";
export type { GithubContent } from "./integrations/channels/webhook/github.ts";
export {
  type WebhookChannel,
  type WebhookOptions,
  webhookChannel,
} from "./integrations/channels/webhook/webhook-channel.ts";
export type { TelemetryOptions } from "./integrations/telemetry/telemetry.ts";
export { type NtfyOptions, ntfyTransport } from "./integrations/transports/ntfy.ts";
export { type SlackOptions, slackTransport } from "./integrations/transports/slack.ts";
export { type TelegramOptions, telegramTransport } from "./integrations/transports/telegram.ts";
export {
  type SmsOptions,
  smsTransport,
  type VoiceOptions,
  voiceTransport,
} from "./integrations/transports/twilio.ts";
export type { Budget } from "./machines/budget.ts";
export { agentChart } from "./machines/chart.ts";
export type { AgentState } from "./machines/context.ts";
export type { AgentEvent, Metadata, Strategy } from "./machines/event.ts";
export type { Message, ToolCall } from "./machines/message.ts";
export type { Delta, Outcome, Output } from "./machines/output.ts";
export { modelFromEnv } from "./models/env/model-from-env.ts";
export { fallbackModel } from "./models/fallback-model.ts";
export { type OpenaiModelOptions, openaiModel } from "./models/openai/openai-model.ts";
export { type ReliabilityOptions, reliableModel } from "./models/reliable-model.ts";
export { type ResponsesModelOptions, responsesModel } from "./models/responses/responses-model.ts";
export type { Channel, ChannelEvent, ChannelLink, ChannelOptions } from "./plugins/channels/channel.ts";
export type { Heartbeat } from "./plugins/heartbeat/index.ts";
export type { Hooks } from "./plugins/hooks/index.ts";
export type { Identity } from "./plugins/identity/identity.ts";
export type { Messaging, Person } from "./plugins/messaging/messaging.ts";
export { type OutgoingMessage, type Transport, TransportError } from "./plugins/messaging/transport.ts";
export type { Schedule } from "./plugins/schedules/schedules.ts";
export { timerTools } from "./plugins/timers/timer-tools.ts";
