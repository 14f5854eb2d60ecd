import { expect, test } from "vitest";
import { describePlace } from "../../cli/place.ts";

test.each([
  ["nats://ann:123,abc@one:4222", "nats://one:4222"],
  ["nats://one:4222,nats://ann:secret@two:4222", "nats://one:4222,nats://two:4222"],
  ["nats://token@one:4222,two:4222", "nats://one:4222,two:4222"],
])("%s is shown without any part of its credentials", (nats, shown) => {
  expect(describePlace({ dir: "", nats })).toBe(`on NATS at ${shown}`);
});
