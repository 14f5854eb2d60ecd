import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { vi } from "vitest";
import { freePort } from "./nats-server.ts";

/** A real adb server that looks for no device by itself: not on the emulators' ports, on USB or by mDNS. */
export async function startAdbServer() {
  const home = mkdtempSync(join(tmpdir(), "safepoint-adb-"));
  const port = await freePort();
  const quiet = { ADB_EMU: "0", ADB_LOCAL_TRANSPORT_MAX_PORT: "1", ADB_USB: "0", ADB_MDNS: "0" };
  const env = { PATH: process.env.PATH, HOME: home, TMPDIR: home, ...quiet };
  const server = spawn("adb", ["-L", `tcp:${port}`, "server", "nodaemon"], { env, stdio: "ignore" });
  const ended = once(server, "close");
  const adb = (args, options) =>
    promisify(execFile)("adb", ["-H", "127.0.0.1", "-P", `${port}`, ...args], { env, ...options });
  const patience = { timeout: 30_000, interval: 10 };
  async function stop() {
    server.kill("SIGKILL");
    await ended;
    rmSync(home, { recursive: true, force: true });
  }
  await vi
    .waitFor(() => adb(["devices"]), patience)
    .catch((error) => stop().then(() => Promise.reject(error)));

  return {
    port,
    stop,
    /** Resolves when the server lists the device in this state. `adb connect` itself waits long for one that is not ready. */
    async connect(serial, state = "device") {
      const listed = new AbortController();
      const connecting = adb(["connect", serial], { signal: listed.signal }).catch(() => {});
      await vi.waitUntil(
        async () => (await adb(["devices"])).stdout.includes(`${serial}\t${state}`),
        patience,
      );
      listed.abort();
      await connecting;
    },
    /** Until then, the server would keep calling the port of a device that has gone. */
    disconnect: (serial) => adb(["disconnect", serial]).catch(() => {}),
  };
}
