// Preloaded into each subject's process, so that a library which calls home ends the run instead.
// It cannot see the servers, or Temporal's native client. Their settings keep them on loopback.
import { Socket } from "node:net";

const { connect } = Socket.prototype;

Socket.prototype.connect = function (this: Socket, ...args: unknown[]) {
  // `net.connect` passes its arguments on as one array.
  const [first, second] = args.flat();
  const host = typeof first === "object" ? (first as { host?: string }).host : second;
  if (host === "127.0.0.1") return Reflect.apply(connect, this, args);
  console.error(`The benchmark stays on loopback, and refused a connection to ${host}.`);
  process.exit(70);
};
