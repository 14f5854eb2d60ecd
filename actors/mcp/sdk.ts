import { loadPeers } from "../peers.ts";

// A static import would fail before any code of ours could say what to install.
export const [
  { Client },
  { getDefaultEnvironment },
  { StreamableHTTPClientTransport, StreamableHTTPError },
  { deserializeMessage, serializeMessage },
  { McpError, ToolListChangedNotificationSchema },
  { AjvJsonSchemaValidator },
] = await loadPeers(
  "@modelcontextprotocol/sdk",
  Promise.all([
    import("@modelcontextprotocol/sdk/client/index.js"),
    import("@modelcontextprotocol/sdk/client/stdio.js"),
    import("@modelcontextprotocol/sdk/client/streamableHttp.js"),
    import("@modelcontextprotocol/sdk/shared/stdio.js"),
    import("@modelcontextprotocol/sdk/types.js"),
    import("@modelcontextprotocol/sdk/validation/ajv"),
  ]),
);
