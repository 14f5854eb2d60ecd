export type { AuditRecord } from "../../sandbox/audit.ts";
export type { DesktopOptions } from "./desktop-options.ts";
export type { Network, SandboxLimits, SandboxOptions } from "./options.ts";
export type { PhoneOptions } from "./phone-options.ts";
export { sandboxTools } from "./sandbox-tools.ts";
export { openWorkspace, type Workspace } from "./workspace.ts";
