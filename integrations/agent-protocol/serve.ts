import { importCommonJs } from "../../base/bundling.ts";
import { Log } from "../../base/log.ts";
import { type AgentProtocolOptions, readProtocolOptions } from "./options.ts";
import { register } from "./registration.ts";

export type { AgentProtocolOptions };

/** Agents on offer to the protocol's clients. */
export interface AgentProtocolService {
  /** Each agent's prompt subject, in the order that they were given. */
  readonly subjects: readonly string[];
  /** Stops taking prompts, and gives open streams `limits.closeMs` to finish. Call it before the runtime's. */
  close(): Promise<void>;
}

/**
 * Serves agents by the Synadia Agent Protocol 0.3, so that its clients can discover and prompt them. It
 * resolves once they can. It needs only handles, so it works in a worker or a client, with any bus. Processes
 * that offer the same agent share its prompts. A request's `traceparent` header puts its work in the caller's
 * trace. If the server is lost, the agents go on, and an answer waits for the connection to return.
 *
 * @example
 * const agents = [runtime.agent("assistant", "alice")];
 * const service = await serveAgentProtocol({ agents, owner: "acme", servers: "127.0.0.1:4222" });
 */
export async function serveAgentProtocol(options: AgentProtocolOptions): Promise<AgentProtocolService> {
  const { settings, client: given } = readProtocolOptions(options);
  const { connection, ...client } = given;

  const { report, inform } = new Log(settings.logger);

  const { ServiceHost } = await importCommonJs(import("../../bus/nats/service.ts"));
  const host = await ServiceHost.open({ connection, client, report, inform });
  const results = await Promise.allSettled(
    settings.agents.map((offer) => register(offer, { host, settings, report })),
  );
  const registered = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));

  async function shutDown(): Promise<void> {
    await Promise.all(registered.map(({ close }) => close()));
    await host.close();
  }

  const failure = results.find((result) => result.status === "rejected");
  if (failure) {
    await shutDown();
    throw failure.reason;
  }
  let closed: Promise<void> | undefined;
  return { subjects: registered.map(({ subject }) => subject), close: () => (closed ??= shutDown()) };
}
