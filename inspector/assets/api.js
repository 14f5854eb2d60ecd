/** @import { View, Setup } from "../http/protocol.ts" */
/** @import { Control } from "../http/routes.ts" */
/** @import { Changes } from "../roster/roster.ts" */

/** @typedef {{ setup: Setup, changes: Changes, agent: View }} Answers */

const STORED = `safepoint-token ${location.pathname}`;
const fragment = () => new URLSearchParams(location.hash.slice(1));

export const linkedAgent = () => fragment().get("agent") ?? undefined;

/** @param {string | undefined} agent */
export function linkTo(agent) {
  history.replaceState(null, "", agent ? `#${new URLSearchParams({ agent })}` : location.pathname);
}

/** Moves the token from the address bar to this tab's storage. Returns whether there was one. */
export function takeToken() {
  const token = fragment().get("token");
  if (!token) return false;
  sessionStorage.setItem(STORED, token);
  linkTo(linkedAgent());
  return true;
}

/** @typedef {Error & { status?: number }} Failure It has the response's `status`, if there was a response. */

/**
 * It rejects with a `Failure`.
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const authorization = `Bearer ${encodeURIComponent(sessionStorage.getItem(STORED) ?? "")}`;
  // With the page's own policy of no referrer, some browsers would send a POST's origin as "null".
  const response = await fetch(`api/${path}`, {
    ...options,
    headers: { authorization },
    referrerPolicy: "same-origin",
  });
  if (response.ok) return response.json();
  const { error = `The server answered ${response.status}.` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error), { status: response.status });
}

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Record<string, string | number | undefined>} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Path]>}
 */
export function get(path, query = {}, signal = undefined) {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, String(value)]],
  );
  return request(`${path}?${new URLSearchParams(given)}`, { signal });
}

/** @param {Control} body */
export const control = (body) => request("control", { method: "POST", body: JSON.stringify(body) });

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
