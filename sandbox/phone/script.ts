type Part = string | number | Script | readonly Script[];

/** Code for the device's shell. Only `sh` makes one, so no text can reach that shell unquoted. */
class Script {
  readonly #code: string;

  constructor(code: string) {
    this.#code = code;
  }

  toString(): string {
    return this.#code;
  }
}

export type { Script };

/**
 * Writes a script in which each text or number is one quoted word. Scripts go in as they are, a line each.
 * Do not put quotes around a placeholder.
 *
 * @example
 * sh`cat ${path}`
 */
export const sh = (code: TemplateStringsArray, ...parts: readonly Part[]): Script =>
  new Script(String.raw({ raw: code }, ...parts.map(spell)));

function spell(part: Part): string {
  if (typeof part === "object") return [part].flat().join("\n");
  const word = `${part}`;
  if (word.includes("\0")) throw new Error("A NUL character cannot be passed to the phone.");
  return `'${word.replaceAll("'", "'\\''")}'`;
}
