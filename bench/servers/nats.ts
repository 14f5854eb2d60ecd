import { hasNats, startNats } from "../../test/support/nats-server.ts";
import type { ServerProgram } from "./server.ts";

/** With its defaults, so it acknowledges a write before it syncs it to disk. */
export const natsServer: ServerProgram = {
  missing: () => (hasNats ? undefined : "nats-server is not installed. Run `npm run setup`"),
  async start() {
    const { pid, url, stop } = await startNats();
    return { pid: pid as number, address: url, stop };
  },
};
