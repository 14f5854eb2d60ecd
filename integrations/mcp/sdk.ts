import { importOptional } from "../../base/optional-imports.ts";

// A static import would fail before any code of ours could say what to install.
export const [
  {
    Client,
    deserializeMessage,
    InsufficientScopeError,
    ProtocolError,
    SdkError,
    SdkHttpError,
    StreamableHTTPClientTransport,
    serializeMessage,
  },
  { getDefaultEnvironment },
] = await importOptional(
  "@modelcontextprotocol/client",
  Promise.all([import("@modelcontextprotocol/client"), import("@modelcontextprotocol/client/stdio")]),
);

/** The SDK cannot do without a timeout, and its default is a minute. This is the longest that a timer takes. */
export const UNTIMED = 2 ** 31 - 1;
