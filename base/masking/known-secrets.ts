import { Mask } from "./mask.ts";

const TREES = 10_000;
const SECRETS_PER_TREE = 100;

/** The secret answers that a worker has had, by the root of their agent's tree. They outlast the agent's stay in memory. */
export class KnownSecrets {
  readonly #trees = new Map<string, { references: Map<string, string>; mask: Mask }>();

  get isEmpty(): boolean {
    return this.#trees.size === 0;
  }

  maskOf(root: string): Mask | undefined {
    const tree = this.#trees.get(root);
    // The tree that has gone unused for longest is forgotten first.
    if (tree && this.#trees.delete(root)) this.#trees.set(root, tree);
    return tree?.mask;
  }

  add(root: string, { reference, value }: { reference: string; value: string }): void {
    const known = this.#trees.get(root)?.references ?? [];
    const others = [...known].filter(([other]) => other !== value).slice(1 - SECRETS_PER_TREE);
    const references = new Map([...others, [value, reference]]);
    const values = Object.fromEntries([...references.keys()].map((each) => [each, each]));
    const mask = new Mask(values, { label: (each) => references.get(each) ?? reference });
    this.#trees.delete(root);
    this.#trees.set(root, { references, mask });
    if (this.#trees.size > TREES) this.#trees.delete(this.#trees.keys().next().value ?? root);
  }
}
