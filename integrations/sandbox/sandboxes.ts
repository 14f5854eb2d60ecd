import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import type { AgentRef, ToolContext } from "../../actors/index.ts";
import { type Address, keyOf } from "../../base/address.ts";
import { SafepointError } from "../../base/error.ts";
import { Mask } from "../../base/masking/mask.ts";
import { importOptional } from "../../base/optional-imports.ts";
import { readOptions } from "../../base/validation.ts";
import { bubblewrap, SYSTEM_PATHS } from "../../sandbox/isolation/bubblewrap.ts";
import { container } from "../../sandbox/isolation/container.ts";
import type { Isolation } from "../../sandbox/isolation/isolation.ts";
import { readRule } from "../../sandbox/network/allow-list.ts";
import { Sandbox, type SandboxSettings } from "../../sandbox/sandbox.ts";
import { credentialsSchema, type Network, networkSchema, type Settings } from "./options.ts";

/** `tools` may be a function that calls `sandboxTools` before each model call, and a back end probes the machine once. */
const backEnds = new Map<string | undefined, Isolation>();

function isolationFor(options: Settings["container"]): Isolation {
  const key = JSON.stringify(options);
  const isolation = backEnds.get(key) ?? (options ? container(options) : bubblewrap());
  backEnds.set(key, isolation);
  return isolation;
}

/** Gives each agent its sandbox. */
export class Sandboxes {
  readonly #settings: Settings;

  constructor(settings: Settings) {
    const { dir, expose, container } = settings;
    const real = realPathOf(dir);
    const seen = [...(container ? [] : SYSTEM_PATHS), ...expose.map(({ source }) => source)];
    const within = (inner: string, outer: string): boolean => join(inner, sep).startsWith(join(outer, sep));
    const leak = seen.find((path) => within(real, path) || within(path, real));
    if (leak) {
      const problem = `Every sandbox can read ${leak}, so agents could read each other's files in ${dir}. Choose another dir.`;
      throw new SafepointError("invalid_config", problem);
    }
    this.#settings = settings;
  }

  /** Its files alone, with no credentials and no network. */
  offline(agent: { address: Address; root: Address }): Sandbox {
    return new Sandbox({ ...this.#common(agent), credentials: {} });
  }

  async of({
    address,
    root,
    metadata,
    mask,
  }: AgentRef & Partial<Pick<ToolContext, "mask">>): Promise<Sandbox> {
    const ask = (option: unknown): unknown =>
      typeof option === "function" ? option({ address, root, metadata }) : option;
    const given = await Promise.all([ask(this.#settings.credentials), ask(this.#settings.network)]);
    const credentials = readOptions("the sandbox's credentials", credentialsSchema, given[0]);
    const network = readOptions("the sandbox's network", networkSchema, given[1]);
    return new Sandbox({
      ...this.#common({ address, root }),
      credentials,
      maskAlso: mask instanceof Mask ? mask : undefined,
      openGateway: network && gatewayTo(network),
    });
  }

  #common({ address, root }: { address: Address; root: Address }): Omit<SandboxSettings, "credentials"> {
    const { dir, container, limits, expose } = this.#settings;
    const isolation = isolationFor(container);
    return { dir, name: keyOf(address), sharesWith: keyOf(root), isolation, limits, mounts: expose };
  }
}

const gatewayTo =
  ({ allow, upstream }: Network): SandboxSettings["openGateway"] =>
  async (sandbox, client) => {
    const { openGateway } = await importOptional(
      "proxy-chain ipaddr.js",
      import("../../sandbox/network/gateway.ts"),
    );
    return openGateway(sandbox, { ...client, rules: allow.map(readRule), upstream });
  };

/** With its links followed, as far as it exists. */
const realPathOf = (path: string): string =>
  existsSync(path) || path === dirname(path)
    ? realpathSync(path)
    : join(realPathOf(dirname(path)), basename(path));
