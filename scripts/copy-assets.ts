// tsc emits only code. This copies each folder named `assets` to the same place under the given folder.
import { cpSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";

const [target = "dist"] = process.argv.slice(2);

for (const top of ["sandbox", "inspector"]) {
  const paths = readdirSync(top, { recursive: true, encoding: "utf8" }).map((path) => join(top, path));
  for (const path of paths.filter((each) => basename(each) === "assets"))
    cpSync(path, join(target, path), { recursive: true });
}
