export { type McpServer, mcpServer } from "./mcp-server.ts";
export type { McpServerOptions } from "./options.ts";
