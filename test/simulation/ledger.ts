import { isDeepStrictEqual } from "node:util";
import { isInbound } from "../../machines/event.ts";

/** Each output that any agent has ever given, as a listener heard it. It outlasts crashes and deletes. */
export class Ledger {
  #agents = new Map();
  #world;

  constructor(world) {
    this.#world = world;
  }

  names() {
    return [...this.#agents.keys()];
  }

  /** `open` holds the events that have not settled, and `life` the outputs since the last delete. */
  of(name) {
    if (!this.#agents.has(name))
      this.#agents.set(name, { outputs: [], life: [], open: new Set(), seen: new Set(), settled: new Map() });
    return this.#agents.get(name);
  }

  /** Tells whether the output is new. One may come again after a crash, but never changed. */
  add(name, output) {
    const { fault } = this.#world;
    const agent = this.of(name);
    const known = agent.outputs[output.seq - 1];
    if (known) {
      const stored = (each) => JSON.parse(JSON.stringify(each));
      if (!isDeepStrictEqual(stored(known), stored(output))) fault(`${name} has two outputs ${output.seq}`);
      return false;
    }
    if (output.seq !== agent.outputs.length + 1) fault(`${name} skipped to output ${output.seq}`);
    const previous = agent.outputs.at(-1);
    agent.outputs[output.seq - 1] = output;
    agent.life.push(output);
    if (output.copied) return false;
    if (output.type === "rewind") for (const id of output.ids) agent.seen.delete(id);
    if (output.type === "input") this.#admit(name, output);
    if (output.type === "settled") this.#settle(name, output, previous);
    if (output.type === "error") this.#world.count(`error outputs: ${output.code}`);
    return true;
  }

  #admit(name, { id, event }) {
    const { seen, open } = this.of(name);
    if (seen.has(id)) this.#world.fault(`${name} read ${id} twice`);
    seen.add(id);
    if (isInbound(event)) open.add(id);
  }

  #settle(name, output, previous) {
    const { fault, count } = this.#world;
    const { id, status } = output;
    const agent = this.of(name);
    count(status);
    agent.settled.set(id, [...(agent.settled.get(id) ?? []), output]);
    if (agent.open.delete(id) || status === "rejected") return;
    if (agent.seen.has(id)) return fault(`${name} settled ${id} twice`);
    // What settles with no input is a command: a reset, a rewind or a delete.
    if (previous?.type === "reset" || previous?.type === "rewind" || previous?.copied) return;
    if (agent.open.size > 0) fault(`${name} was deleted, and ${[...agent.open]} never settled`);
    Object.assign(agent, { life: [output], wasDeleted: true });
    agent.seen.clear();
  }
}
