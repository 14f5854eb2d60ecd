import { importCommonJs } from "./bundling.ts";
import { messageOf, SafepointError } from "./error.ts";

/** Node and each bundler have their own code or words for it. */
const isMissing = (error: unknown): boolean =>
  /MODULE_NOT_FOUND$/.test(Object(error).code) || /^(Cannot find|Could not resolve) /.test(messageOf(error));

/** Awaits the import of optional peers. If one is missing, the error says how to install `packages`. */
export async function importOptional<Modules>(
  packages: string,
  importing: Promise<Modules>,
): Promise<Modules> {
  try {
    return await importCommonJs(importing);
  } catch (cause) {
    if (!isMissing(cause)) throw cause;
    const message = `This needs a package that is not installed. Run: npm install ${packages}`;
    throw new SafepointError("invalid_config", message, { cause });
  }
}
