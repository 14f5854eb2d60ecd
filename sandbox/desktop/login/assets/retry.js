// The server puts this into the page itself, so it runs even if no other file arrives. It then loads the page again.
async function reloadOnceServed() {
  document.getElementById("notice-text").textContent = "Your agent cannot be reached. Trying again…";
  const answer = await fetch(location.pathname, { signal: AbortSignal.timeout(10_000) }).catch(() => {});
  if (answer?.ok) location.reload();
  else setTimeout(reloadOnceServed, 1000);
}

addEventListener(
  "error",
  ({ target }) => {
    if (target instanceof Element) setTimeout(reloadOnceServed, 1000);
  },
  true,
);
