import { randomUUID } from "node:crypto";
import { embeddedBus, memoryBus, natsBus } from "safepoint";
import { beforeAll, describe } from "vitest";
import { tempDir } from "./harness.ts";
import { hasNats, NATS, startNats } from "./nats-server.ts";

/** A suite with one server. Each call of `bus()` gets a namespace of its own. */
export function describeNats(title, suite) {
  describe.skipIf(!hasNats)(`${title} ${NATS}`, { tags: "integration" }, () => {
    let server;
    beforeAll(async () => {
      server = await startNats();
      return () => server.stop();
    });
    suite({
      url: () => server.url,
      bus: (options) => natsBus({ servers: server.url, namespace: randomUUID(), ...options }),
    });
  });
}

/**
 * The same suite on all three buses. A bus keeps its data from one runtime to the next. Call it at the top level:
 * in a unit file, the integration project then takes the forms on disk and on NATS.
 */
export function describeBuses(title, suite) {
  describe(`${title} in memory`, () => suite(memoryBus));
  describe(`${title} on disk`, { tags: "integration" }, () =>
    suite((options) => embeddedBus({ dir: tempDir(), ...options })),
  );
  describeNats(title, ({ bus }) => suite(bus));
}
