import type { ModelCall } from "../../actors/index.ts";
import type { Json } from "../../base/json.ts";
import { asNumber, asObject, asText, type JsonObject, parseObject } from "../shared/json.ts";
import { KIMI_ID } from "./call-ids.ts";

/** A call so far, or one piece of it. The id and index are the provider's. */
interface Fragment {
  id: string;
  index: number | undefined;
  name: string;
  arguments: string;
  signature: Json | undefined;
}

/**
 * Puts a reply's tool calls together from their deltas. Servers omit indexes, start them at 1 or give every call 0, and
 * repeat ids and names or send them empty.
 */
export class CallAssembler {
  readonly #calls: Fragment[] = [];

  add(delta: JsonObject): void {
    const { name, arguments: input } = asObject(delta.function) ?? {};
    const fragment: Fragment = {
      id: asText(delta.id),
      index: asNumber(delta.index),
      name: asText(name),
      arguments: asObject(input) ? JSON.stringify(input) : asText(input),
      signature: delta.extra_content,
    };
    const call = this.#continuedBy(fragment);
    if (!call) {
      this.#calls.push(fragment);
      return;
    }
    call.name ||= fragment.name;
    call.arguments += fragment.arguments;
    call.signature ??= fragment.signature;
  }

  /** `keepsIds` says that something else in the reply refers to the provider's ids. */
  finish(origin: string, { truncated, keepsIds }: { truncated: boolean; keepsIds: boolean }): ModelCall[] {
    const calls = this.#calls.filter((call) => call.name || call.arguments);
    return calls.map((call) => {
      // Cut off before its first argument, a call would pass for one that takes none.
      const whenEmpty = truncated && call === calls.at(-1) ? "{" : "{}";
      const fields = {
        ...(call.signature ? { extra_content: call.signature } : {}),
        ...(call.id && (keepsIds || KIMI_ID.test(call.id)) && { id: call.id }),
      };
      return {
        name: call.name,
        arguments: /^\s*(null\s*)?$/.test(call.arguments) ? whenEmpty : call.arguments,
        ...(Object.keys(fields).length > 0 && { native: { origin, fields } }),
      };
    });
  }

  #continuedBy(fragment: Fragment): Fragment | undefined {
    const { id, index, name } = fragment;
    const candidates = id ? this.#calls.filter((call) => call.id === id) : this.#calls;
    const call = candidates.findLast((call) => index === undefined || (call.index ?? index) === index);
    if (!name) return call ?? candidates.at(-1);
    return call && !id && startsAnother(fragment, call) ? undefined : call;
  }
}

/** With no id and no new index to go by, a name may be a repeat, or the start of the next call. */
function startsAnother(fragment: Fragment, call: Fragment): boolean {
  if (call.name && call.name !== fragment.name) return true;
  return fragment.arguments.startsWith("{") && parseObject(call.arguments) !== undefined;
}
