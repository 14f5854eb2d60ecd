import { SafepointError } from "../error.ts";
import type { Jobs } from "../jobs.ts";
import { writeJson } from "../json.ts";
import type { Fingerprint } from "./fingerprints.ts";
import { findSecret, fingerprintsOf } from "./fingerprints.ts";
import type { KnownSecrets } from "./known-secrets.ts";
import { Mask } from "./mask.ts";

const LIFETIME_MS = 600_000;
/** Each costs a pass over every text. */
const FINGERPRINTS = 30;

export const secretReference = (task: string): string => `secret:${task}`;

interface Options {
  jobs: Jobs;
  known: KnownSecrets;
  restored: { fingerprints: readonly Fingerprint[] };
  /** The key of the top of the agent's tree. */
  root(): string;
}

/**
 * A person's secret answers, which are never stored. Each can be revealed for a few minutes, and keeps the agent
 * loaded that long. It is masked for as long as this worker runs, and a long one on any worker, by its fingerprint.
 */
export class Secrets {
  readonly #options: Options;
  readonly #values = new Map<string, string>();

  constructor(options: Options) {
    this.#options = options;
  }

  get keepsLoaded(): boolean {
    return [...this.#values.keys(), "secret expected"].some((key) => this.#options.jobs.has(key));
  }

  /** The mask of the secrets so far. */
  get current(): Mask {
    return Object.assign(new Mask({}, { also: this.#known }), { text: (text: string) => this.mask(text) });
  }

  /** An answer is on its way, which only an agent in memory can take. */
  expect(): void {
    this.#options.jobs.after("secret expected", 30_000, () => {});
  }

  keep(task: string, value: string): void {
    const { jobs, known, restored, root } = this.#options;
    const reference = secretReference(task);
    this.#values.set(reference, value);
    known.add(root(), { reference, value });
    const prints = fingerprintsOf(reference, value);
    if (prints.length > 0) restored.fingerprints = [...restored.fingerprints, ...prints].slice(-FINGERPRINTS);
    jobs.after(reference, LIFETIME_MS, () => {});
  }

  reveal(reference: string): string {
    const value = this.#values.get(reference.trim());
    if (value !== undefined && this.#options.jobs.has(reference.trim())) return value;
    throw new SafepointError(
      "invalid_request",
      "That is no reference to a secret, or it has lapsed. Ask the user again.",
    );
  }

  /** The text with each secret's reference in place of its value. */
  mask(text: string): string {
    const { known, restored, root } = this.#options;
    for (const print of restored.fingerprints) {
      const value = findSecret(text, print);
      if (value) known.add(root(), { reference: print.reference, value });
    }
    return this.#known?.text(text) ?? text;
  }

  /** The same for each text and number in a value, and if its shape is free, for its `keys`. */
  maskJson<Value>(value: Value, { keys = false } = {}): Value {
    if (value === undefined || (!this.#known && this.#options.restored.fingerprints.length === 0))
      return value;
    const maskPart = (_: string, part: unknown): unknown => {
      if (typeof part === "string" || typeof part === "number") {
        const masked = this.mask(`${part}`);
        return masked === `${part}` ? part : masked;
      }
      const fields =
        keys && typeof part === "object" && part && !Array.isArray(part) ? Object.entries(part) : [];
      if (fields.every(([key]) => this.mask(key) === key)) return part;
      return Object.fromEntries(fields.map(([key, field]) => [this.mask(key), field]));
    };
    return JSON.parse(writeJson(value), maskPart);
  }

  /** No tool can reveal them any more. They stay masked, since one may still hold them. */
  revoke(): void {
    for (const reference of this.#values.keys()) this.#options.jobs.abort(reference);
    this.#values.clear();
  }

  /** Absent while there are no secrets, as for most agents. */
  get #known(): Mask | undefined {
    const { known, root } = this.#options;
    return known.isEmpty ? undefined : known.maskOf(root());
  }
}
