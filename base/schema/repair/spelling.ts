const inLowerCase = (text: string): string => text.trim().toLowerCase();

/** Only between letters, since "-1" is not "1". */
const unseparated = (text: string): string => inLowerCase(text).replace(/(?<=\p{L})[ _-](?=\p{L})/gu, "");

/** The one option that `text` spells, but for letter case, outer spaces or how words are joined. */
export function spelledBy<Option>(text: string, options: readonly Option[]): Option | undefined {
  for (const fold of [(each: string) => each, inLowerCase, unseparated]) {
    const wanted = fold(text);
    const found = options.filter((option) => fold(String(option)) === wanted);
    if (found.length > 0) return found.length === 1 ? found[0] : undefined;
  }
  return undefined;
}

const NAMESPACE = /^(functions?|tools?|default_api)[.:/]/i;
/** What chat templates put after a name, as in `find<|channel|>commentary` and `functions.find:0`. */
const TEMPLATE_TAIL = /(:\d+|\(\))?\s*(<[^<>]*>(<[^<>]*>|\s|commentary|analysis|final|json)*)?$/;

/** The one of `names` that a model meant. */
export function toolNamed(written: string, names: readonly string[]): string | undefined {
  if (written.length > 200) return undefined;
  return spelledBy(written.trim().replace(NAMESPACE, "").replace(TEMPLATE_TAIL, ""), names);
}
