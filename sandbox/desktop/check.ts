import type { Sandbox } from "../sandbox.ts";
import { loadLoginServer } from "./login/peers.ts";
import { Session } from "./session.ts";

/**
 * Starts a desktop, takes a screenshot and closes it. It rejects with what to install if that fails, or if a
 * person could not log in on it. Give it a sandbox of its own, since it takes over the profile.
 */
export async function checkDesktop(sandbox: Sandbox): Promise<void> {
  const session = await Session.start(sandbox, { width: 640, height: 480, memoryBytes: 2 ** 31 });
  await session.display.screenshot().finally(() => session.close());
  await loadLoginServer();
}
