import { expect, test } from "vitest";
import { FairQueue, fairLimit } from "../../base/fair-queue.ts";

test("groups take turns, each in order, and a removed callback is never called", () => {
  const queue = new FairQueue();
  const started: string[] = [];
  const add = (name: string) => queue.add(name.charAt(0), () => started.push(name));
  for (const name of ["a1", "a2", "a3", "b1", "b2"]) add(name);
  add("c1")();
  while (!queue.isEmpty) queue.startNext();
  expect(started).toEqual(["a1", "b1", "a2", "b2", "a3"]);
});

test("fairLimit passes a slot on when a task ends, even by failing", async () => {
  const limit = fairLimit(1);
  const started: string[] = [];
  const run = (name: string) => limit(name.charAt(0), () => Promise.reject(started.push(name)));
  const all = Promise.allSettled(["a1", "a2", "a3", "b1"].map(run));
  expect(started).toEqual(["a1"]);
  await all;
  await Promise.allSettled([run("c1")]);
  expect(started).toEqual(["a1", "a2", "b1", "a3", "c1"]);
});
