import { z } from "zod";
import { SafepointError } from "./error.ts";

/** Which agent: its kind (the name of its definition) and its own name. */
export interface Address {
  readonly kind: string;
  readonly name: string;
}

/** An address as it ends a subject: `<kind>.<encoded name>`. Buses know agents by this alone. */
export type AgentKey = `${string}.${string}`;

/** What a kind, a namespace and a tool's name may be. */
export const PLAIN_NAME = /^[a-zA-Z0-9_-]{1,64}$/;

const LONGEST_NAME = 512;

const encodeName = (name: string): string =>
  name.replace(/[\s\p{Cc}.*>%]/gu, (character) =>
    Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );

export function keyOf({ kind, name }: Address): AgentKey {
  const refuse = (problem: string): never => {
    throw new SafepointError("invalid_address", problem);
  };
  if (typeof kind !== "string" || !PLAIN_NAME.test(kind)) {
    refuse(`${JSON.stringify(kind)} is not a kind. A kind is 1 to 64 letters, digits, "_" and "-".`);
  }
  if (typeof name !== "string" || name === "" || !name.isWellFormed()) {
    refuse(`${JSON.stringify(name)} is not an agent's name. A name is any text that is not empty.`);
  }
  const token = encodeName(name);
  if (Buffer.byteLength(token) > LONGEST_NAME) {
    refuse(`An agent's name may take ${LONGEST_NAME} bytes once encoded. Use a shorter one, or a hash.`);
  }
  return `${kind}.${token}`;
}

export const kindOf = (key: AgentKey): string => key.slice(0, key.indexOf("."));

/** The encoded name of an agent's root, which its whole tree shares. A sub-agent's name starts with its parent's. */
export const familyOf = (key: AgentKey): string => key.slice(key.indexOf(".") + 1).split("/", 1)[0] ?? "";

/** Whether an agent is `top` or one of its descendants. */
export const isWithin = ({ name }: Address, top: Address): boolean => `${name}/`.startsWith(`${top.name}/`);

/** The address in a key. If a publisher misspelt the key, `keyOf` this address differs from it. */
export function addressOf(key: AgentKey): Address {
  const kind = kindOf(key);
  const name = key
    .slice(kind.length + 1)
    .replace(/(?:%[0-9a-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll("%", ""), "hex").toString());
  return { kind, name };
}

/** A publisher may use `*` or `>` as a name. On NATS, an agent with that key would read every other's data. */
export const isWildcard = (key: AgentKey): boolean => /\.[*>]$/.test(key);

export const wildcardError = (key: AgentKey): SafepointError =>
  new SafepointError("invalid_address", `${key} names no agent: a message goes to one agent, by its name.`);

export const addressSchema = z.object({ kind: z.string(), name: z.string() });

export const kindSchema = z.string().regex(PLAIN_NAME, 'expected 1 to 64 letters, digits, "_" and "-"');

/** As `addressOf`, but it throws if the key is misspelt, since the address would then be another agent's. */
export function exactAddressOf(key: AgentKey): Address {
  const address = addressOf(key);
  if (keyOf(address) === key) return address;
  throw new SafepointError(
    "invalid_address",
    `The agent's name is not encoded as it must be. Write it as ${keyOf(address)}.`,
  );
}

/** Only the fields that say which agent it is, for a developer's function. */
export const refOf = <Metadata>(agent: { address: Address; root: Address; metadata: Metadata }) => ({
  address: { ...agent.address },
  root: agent.root,
  metadata: agent.metadata,
});

/** The subject that a message came on. `control` carries the runtime's own commands, and no events. */
export const LANES = ["input", "interrupt", "control"] as const;

export type Lane = (typeof LANES)[number];
