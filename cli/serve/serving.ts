import type { Runtime } from "../../actors/runtime.ts";
import { createRuntime } from "../../runtime.ts";
import { closeWithNotice, type Site, startModule } from "../host.ts";
import type { Exported } from "../module.ts";
import { logger } from "../view/printer.ts";

/** A module that is being served, and that a newer version can replace. */
export class Serving {
  /** What the other commands use. With reloads it is a client, so it takes events and keeps its feeds throughout. */
  readonly front: Runtime;
  readonly #site: Site;
  #module: Exported;
  #worker: Runtime;

  static async start(
    module: Exported,
    { site, reloads }: { site: Site; reloads: boolean },
  ): Promise<Serving> {
    const { bus } = site;
    const worker = await startModule(module, bus);
    try {
      const front = reloads ? await createRuntime({ bus, logger, limits: module.limits }) : worker;
      return new Serving({ module, site, worker, front });
    } catch (error) {
      await worker.close();
      throw error;
    }
  }

  private constructor(parts: { module: Exported; site: Site; worker: Runtime; front: Runtime }) {
    this.front = { ...parts.front, health: (options) => this.#worker.health(options) };
    this.#site = parts.site;
    this.#module = parts.module;
    this.#worker = parts.worker;
  }

  /** The old version stops first, since its channels may hold ports. If the new one cannot start, the old one does again. */
  async replace(module: Exported): Promise<void> {
    await closeWithNotice(this.#worker);
    try {
      this.#worker = await startModule(module, this.#site.bus);
      this.#module = module;
    } catch (error) {
      this.#worker = await startModule(this.#module, this.#site.bus).catch(() => this.#worker);
      throw error;
    }
  }

  async close(): Promise<void> {
    await closeWithNotice(this.#worker);
    await this.front.close();
  }
}
