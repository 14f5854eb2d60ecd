// The address bar holds the selected agent, so that links and the Back button work. The tab's storage holds the token.
import { useEffect, useState } from "./ui.js";

const TOKEN = `safepoint-token ${location.pathname}`;
const AGENT = `safepoint-agent ${location.pathname}`;

/** A person may paste `#token=…` behind an address that has a fragment already. */
const fieldsOf = (/** @type {string} */ link) => new URLSearchParams(link.split("#").slice(1).join("&"));
const linkedAgent = () => fieldsOf(location.hash).get("agent") ?? undefined;

/** @param {string} agent */
export const linkTo = (agent) => `#${new URLSearchParams({ agent })}`;
export const storedToken = () => sessionStorage.getItem(TOKEN) ?? "";

/** @param {string} typed The token, or the whole link. */
export function giveToken(typed) {
  sessionStorage.setItem(TOKEN, (fieldsOf(typed).get("token") ?? typed).trim());
  location.reload();
}

/** Moves the token from the address bar to this tab's storage. Returns whether there was one. */
export function takeToken() {
  const token = fieldsOf(location.hash).get("token");
  if (!token) return false;
  sessionStorage.setItem(TOKEN, token);
  // The printed link names no agent, so the tab keeps the one that it was opened for.
  const agent = linkedAgent() ?? sessionStorage.getItem(AGENT);
  history.replaceState(null, "", agent ? linkTo(agent) : location.pathname);
  return true;
}

/** The selected agent, and a function that selects another. With `replace`, Back skips that choice. */
export function useSelection() {
  const [selected, setSelected] = useState(linkedAgent);
  useEffect(() => {
    addEventListener("hashchange", () => (takeToken() ? location.reload() : setSelected(linkedAgent())));
  }, []);
  if (selected) sessionStorage.setItem(AGENT, selected);
  /** @param {string} agent */
  function select(agent, { replace = false } = {}) {
    if (replace) history.replaceState(null, "", linkTo(agent));
    else location.hash = linkTo(agent);
    setSelected(agent);
  }
  return /** @type {const} */ ([selected, select]);
}
