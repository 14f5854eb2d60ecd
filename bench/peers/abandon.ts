/** Glue for a library that waits for a running tool: it stops waiting on an abort, and so loses the result. */
export const abandonOnAbort = (result: Promise<string>, signal: AbortSignal | undefined): Promise<string> =>
  new Promise((resolve, reject) => {
    const abandon = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", abandon);
    result.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abandon));
  });
