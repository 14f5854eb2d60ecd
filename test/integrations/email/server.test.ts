import { expect, test } from "vitest";
import { importOptional } from "../../../base/optional-imports.ts";
import { endpointOf } from "../../../integrations/email/server.ts";

test.each([
  ["imap", { host: "mail.example.com" }, 993, "implicit"],
  ["smtp", { host: "mail.example.com" }, 465, "implicit"],
  ["smtp", { host: "mail.example.com", port: 587 }, 587, "starttls"],
  ["imap", { host: "127.example.com", port: 143 }, 143, "starttls"],
  ["imap", { host: "127.0.0.1", port: 1143 }, 1143, "none"],
  ["imap", { host: "mail.example.com", tls: "none" }, 143, "none"],
])("%s at %j uses port %i and TLS %s", (protocol, server, port, tls) => {
  expect(endpointOf(protocol, server)).toEqual({ port, tls });
});

test("a missing library gives an error that names the install command", async () => {
  const absent = "safepoint-absent-peer";
  await expect(importOptional(absent, import(absent))).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringContaining(`npm install ${absent}`),
  });
});
