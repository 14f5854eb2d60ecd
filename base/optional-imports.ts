import { SafepointError } from "./error.ts";

/** Awaits the import of optional peers. If one is missing, the error says how to install `packages`. */
export async function importOptional<Modules>(
  packages: string,
  importing: Promise<Modules>,
): Promise<Modules> {
  try {
    return await importing;
  } catch (cause) {
    if (Object(cause).code !== "ERR_MODULE_NOT_FOUND") throw cause;
    const message = `This needs a package that is not installed. Run: npm install ${packages}`;
    throw new SafepointError("invalid_config", message, { cause });
  }
}
