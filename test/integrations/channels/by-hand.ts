/** A channel that the test speaks through. */
export function byHand(options) {
  const channel = {
    name: "feed",
    ...options,
    async run(link) {
      channel.link = link;
      link.ready();
      await new Promise((resolve) => link.signal.addEventListener("abort", resolve));
    },
    say: (id, content, more) => channel.link.deliver({ id, source: { type: "feed" }, content, ...more }),
  };
  return channel;
}
