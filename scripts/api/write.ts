import { writeFileSync } from "node:fs";
import { publicNames } from "./public-names.ts";
import { reference } from "./reference.ts";

writeFileSync("docs/api.md", reference(publicNames()));
