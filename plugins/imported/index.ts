// What the built-in plugins do for an imported agent. It needs no worker, so a channel finds the agent from its start.
import type { PluginHost } from "../../actors/index.ts";
import type { AgentKey } from "../../base/address.ts";
import type { Json } from "../../base/json.ts";
import { UNDECLARED } from "../declaration/index.ts";
import { UNARMED } from "../expiry/index.ts";
import { addresses } from "../identity/index.ts";
import { subscriptions } from "../subscriptions/index.ts";

const FRESH = new Map<string, object>([
  ["declaration", UNDECLARED],
  ["expiry", UNARMED],
]);

export async function adoptRecords<Stored extends { type: string; data: Json; ending?: boolean | undefined }>(
  agent: AgentKey,
  records: Stored[],
  shared: PluginHost["shared"],
): Promise<Stored[]> {
  for (const { type, data, ending } of records) {
    const directory = [addresses, subscriptions].find(({ plugin }) => plugin.name === type);
    if (!ending) await directory?.restore(shared, agent, data);
  }
  return records.map((record) => ({ ...record, ...FRESH.get(record.type) }));
}
