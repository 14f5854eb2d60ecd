const PROGRAMS = /^(cd|ls|du|df|pwd|cat|head|tail|wc|stat|grep|sort|echo|true|find|rm|rmdir|unlink|chmod)$/;

/** Redirections that make no file. */
const DISCARDS = /(&|\d)?>\s*(\/dev\/null|&\d)(?=$|[\s;&|])/g;

/** Whatever could make a file or start another program. Those of `sort` are `-o` and its long options. */
const WRITES = /[<>`(]|\$[{[]|-(exec|ok|fprint|fls)|\bsort\b[^;&|\n]*\s-(\w*o|-)/;

/** Whether a command does nothing but list, read and remove files. In doubt, it does more. */
export function onlyRemoves(command: string): boolean {
  const plain = command.replace(DISCARDS, " ").replace(/["'\\]/g, "");
  if (WRITES.test(plain)) return false;
  const programs = plain.split(/[;&|\n]/).flatMap((part) => /\S+/.exec(part) ?? []);
  return programs.every((name) => PROGRAMS.test(name));
}
