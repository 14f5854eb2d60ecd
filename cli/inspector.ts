import type { Bus } from "../bus/bus.ts";
import { logger, type Printer } from "./view/printer.ts";

export interface InspectFlags {
  inspect?: boolean;
  inspectPort?: number;
}

/**
 * Serves the inspector on loopback, and prints its link. Returns a function that stops it.
 * It starts no browser: the token would be in that program's arguments, which other users can read.
 */
export async function offerInspector(
  { bus, port, readOnly }: { bus: Bus; port: number | undefined; readOnly?: boolean | undefined },
  printer: Printer,
): Promise<() => Promise<void>> {
  const { createInspector } = await import("../inspector/index.ts");
  const inspector = await createInspector({ bus, readOnly, logger });
  try {
    const url = await inspector.listen({ port });
    printer.print({ type: "inspector", url }, { text: `Inspector: ${url}`, color: "bold" });
    return inspector.close;
  } catch (error) {
    await inspector.close();
    throw error;
  }
}
