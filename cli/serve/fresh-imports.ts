// Node evaluates an ES module once for each URL. This hook hands a module's query down to the user's files that it
// imports, so that a new query evaluates them all again. Installed packages stay as they are.
import type { ResolveFnOutput, ResolveHook } from "node:module";

export const QUERY = "safepoint-load";

export const isUsersFile = (url: string): boolean =>
  url.startsWith("file:") && !url.includes("/node_modules/");

/** It is synchronous if the next hook is, since Node has both kinds of hook. */
export const resolve: ResolveHook = (specifier, context, next) => {
  const load = URL.parse(context.parentURL ?? "")?.searchParams.get(QUERY);
  const handDown = (found: ResolveFnOutput): ResolveFnOutput => {
    // A linked Safepoint lies outside node_modules.
    if (!load || !isUsersFile(found.url) || /^safepoint(\/|$)/.test(specifier)) return found;
    const url = new URL(found.url);
    url.searchParams.set(QUERY, load);
    return { ...found, url: url.href };
  };
  const found = next(specifier, context);
  return "then" in found ? found.then(handDown) : handDown(found);
};
