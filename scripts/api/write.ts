import { writeFileSync } from "node:fs";
import { publicNames } from "./public-names.ts";
import { REFERENCE_FILE, reference } from "./reference.ts";

writeFileSync(REFERENCE_FILE, reference(publicNames()));
