export { type AgUiOptions, agUiHandler } from "./handler.ts";
