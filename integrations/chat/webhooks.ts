// Answers the platforms' requests. The SDK would acknowledge one at once, and handle it afterwards.

import { AsyncLocalStorage } from "node:async_hooks";
import type { WebhookOptions } from "chat";
import type { Json } from "../../base/json.ts";
import { readBody, unavailable } from "../channels/webhook/receiver.ts";

const MOST_BYTES = 5 * 2 ** 20;

type Handler = (request: Request, options: WebhookOptions) => Promise<Response>;

export class Webhooks {
  readonly #current = new AsyncLocalStorage<{ failed: boolean; values: Map<string, Json | undefined> }>();
  readonly #answering = new Set<Promise<unknown>>();

  /** Fails the request that is being answered. The SDK only logs some failures, such as an edit's. */
  fail(): void {
    const request = this.#current.getStore();
    if (request) request.failed = true;
  }

  /** Values that end with the request that is being answered. */
  values() {
    const values = this.#current.getStore()?.values;
    return (
      values && {
        get: async (key: string) => values.get(key),
        set: async (key: string, value: Json | undefined) => void values.set(key, value),
      }
    );
  }

  /** Gives the adapter's answer once all that the request has set off is done, or else 503. */
  async answer(request: Request, handler: Handler): Promise<Response> {
    const body = request.body && (await readBody(request, MOST_BYTES));
    if (body instanceof Response) return body;
    const { url, method, headers } = request;
    const scope = { failed: false, values: new Map() };
    const answering = this.#current.run(scope, async () => {
      const tasks: Promise<unknown>[] = [];
      const response = await handler(new Request(url, { method, headers, body }), {
        waitUntil: (task) => void tasks.push(task.catch(() => Object.assign(scope, { failed: true }))),
        propagateHandlerErrors: true,
      });
      // A task may add others.
      for (const task of tasks) await task;
      return scope.failed ? unavailable() : response;
    });
    this.#answering.add(answering);
    return answering.finally(() => this.#answering.delete(answering));
  }

  /** Resolves when no request is being answered. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#answering);
  }
}
