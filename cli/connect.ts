import { type Address, keyOf } from "../base/address.ts";
import type { Bus } from "../bus/bus.ts";
import { localHandle } from "./local/client.ts";
import type { CommandHandle } from "./local/server.ts";
import { busAt, type PlaceFlags, placeOf } from "./place.ts";
import { logger } from "./view/printer.ts";

export type Target = Address & PlaceFlags;

type Use<Result> = (agent: CommandHandle) => Promise<Result>;

/** Lends `use` a handle to an agent that another process serves: on NATS, or through the local server. */
export async function withAgent<Result>(target: Target, use: Use<Result>): Promise<Result> {
  const address = { kind: target.kind, name: target.name };
  keyOf(address);
  const place = placeOf(target);
  if (place.nats === undefined) return use(localHandle(place.dir, address));
  return withClient(await busAt(place), address, use);
}

export async function withClient<Result>(bus: Bus, address: Address, use: Use<Result>): Promise<Result> {
  const { createRuntime } = await import("../runtime.ts");
  const runtime = await createRuntime({ bus, logger });
  try {
    return await use(runtime.agent(address.kind, address.name));
  } finally {
    await runtime.close();
  }
}
