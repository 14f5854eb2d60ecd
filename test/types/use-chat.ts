// Our structural types fit those of the AI SDK, versions 6 and 7.
import type * as v6 from "ai";
import type * as v7 from "ai7";
import type { AgentTransport, ChatData, ChatMetadata } from "safepoint/ai-sdk/browser";
import { expectTypeOf } from "vitest";
import type { UiMessage } from "../../integrations/ai-sdk/browser/protocol.ts";

expectTypeOf<AgentTransport>().toExtend<v6.ChatTransport<v6.UIMessage>>();
expectTypeOf<AgentTransport>().toExtend<v7.ChatTransport<v7.UIMessage>>();
expectTypeOf<UiMessage>().toExtend<v6.UIMessage<ChatMetadata, ChatData>>();
expectTypeOf<UiMessage>().toExtend<v7.UIMessage<ChatMetadata, ChatData>>();
