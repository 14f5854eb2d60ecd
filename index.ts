export * from "./actors/index.ts";
export type { Health, HealthOptions, HealthReason } from "./bus/health.ts";
export { type EmbeddedBusOptions, embeddedBus, memoryBus } from "./bus/local/local-bus.ts";
export type { JetStreamPlace } from "./bus/nats/client-options.ts";
export { type NatsBusOptions, natsBus } from "./bus/nats/nats-bus.ts";
export type { ImportSummary } from "./bus/transfer/import.ts";
export type { ExportRecord } from "./bus/transfer/records.ts";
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
export { fromAgent } from "./integrations/xstate/from-agent.ts";
export { agentChart } from "./machines/chart.ts";
export { toolCallChart } from "./machines/tool-call-chart.ts";
export { modelFromEnv } from "./models/env/model-from-env.ts";
export { fallbackModel } from "./models/fallback-model.ts";
export { type OpenaiModelOptions, openaiModel } from "./models/openai/openai-model.ts";
export { type ReliabilityOptions, reliableModel } from "./models/reliable-model.ts";
export { type ResponsesModelOptions, responsesModel } from "./models/responses/responses-model.ts";
export type { Channel, ChannelEvent, ChannelLink, ChannelOptions } from "./plugins/channels/index.ts";
export type { Expiry } from "./plugins/expiry/index.ts";
export type { Heartbeat } from "./plugins/heartbeat/index.ts";
export type { Hooks } from "./plugins/hooks/index.ts";
export type { Identity } from "./plugins/identity/index.ts";
export type { Messaging, Person } from "./plugins/messaging/index.ts";
export { type OutgoingMessage, type Transport, TransportError } from "./plugins/messaging/index.ts";
export type { Schedule } from "./plugins/schedules/index.ts";
export { timerTools } from "./plugins/timers/index.ts";
export type { UsageRecord } from "./plugins/usage/index.ts";
export { createRuntime, defineAgent } from "./runtime.ts";
