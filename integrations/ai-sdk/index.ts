export { type AiSdkModelOptions, aiSdkModel } from "../../models/ai-sdk/ai-sdk-model.ts";
export { type ChatHandlerOptions, chatHandler } from "./chat/chat-handler.ts";
export { type AiSdkToolOptions, aiSdkTools } from "./tools.ts";
