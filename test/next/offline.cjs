// Preloaded into Next.js, which otherwise asks the npm registry for its newest version.
const { fetch } = globalThis;

globalThis.fetch = async (input, init) => {
  const { protocol, hostname } = new URL(input.url ?? input);
  if (protocol.startsWith("http") && hostname !== "127.0.0.1")
    throw new Error(`${hostname} is out of bounds.`);
  return fetch(input, init);
};
