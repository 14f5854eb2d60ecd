import { isoTime, within } from "../../base/clock.ts";
import { VERSION } from "../../base/version.ts";
import type { Endpoint, ServiceRequest } from "../../bus/nats/service.ts";
import { every } from "./every.ts";
import { HARNESS, subjectFor } from "./names.ts";
import type { Offer } from "./options.ts";
import { type HandlerContext, PromptHandler } from "./prompt-handler.ts";

/** The protocol fixes both the service's name and its queue group. */
const AGENTS = "agents";
const PROTOCOL_VERSION = "0.3";
/** How long `close()` waits for the bus to store the refusals of calls whose queries it has cut off. */
const REFUSALS_MS = 5000;

export interface Registered {
  /** Where its prompts go. */
  subject: string;
  close(): Promise<void>;
}

/** Lists one agent as a micro service, and keeps its heartbeat going. */
export async function register(
  { agent, name, description }: Offer,
  context: HandlerContext,
): Promise<Registered> {
  const { host, settings, report } = context;
  const { owner, allow, clock, heartbeatMs } = settings;
  const handler = new PromptHandler(agent, context);
  const identity = { agent: HARNESS, owner, session: name, protocol_version: PROTOCOL_VERSION };
  // In bytes, since the protocol does not say whether a KB is 1,000 or 1,024 of them.
  const accepts = { max_payload: `${handler.requestBytes}B`, attachments_ok: String(allow.attachments) };

  const endpoint = (verb: string, handle: Endpoint["handle"]): Endpoint => ({
    name: verb,
    subject: subjectFor(verb, { owner, name }),
    queue: AGENTS,
    handle,
  });
  const verbs = allow.interrupt ? (["prompt", "interrupt"] as const) : (["prompt"] as const);
  const prompted = verbs.map((verb) => ({
    ...endpoint(verb, (request) => handler.take(verb, request)),
    metadata: accepts,
  }));

  const heartbeat = (instanceId: string): string =>
    JSON.stringify({
      ...identity,
      instance_id: instanceId,
      ts: isoTime(clock.now()),
      interval_s: heartbeatMs / 1000,
      endpoints: Object.fromEntries(
        prompted.map((each) => [each.name, { subject: each.subject, metadata: accepts }]),
      ),
    });

  // A request can come before the registration has resolved.
  async function status(request: ServiceRequest): Promise<void> {
    try {
      request.reply(heartbeat((await registering).id));
    } catch (error) {
      report(error);
      request.replyError({ code: 500, description: "The service failed.", body: "" });
    }
  }

  const registering = host.register({
    name: AGENTS,
    version: VERSION,
    description,
    metadata: { ...identity, kind: agent.address.kind },
    endpoints: [...prompted, endpoint("status", status)],
  });
  const instance = await registering.catch((error: unknown) => {
    handler.endStreams();
    throw error;
  });

  const beat = (): void => host.publish(subjectFor("hb", { owner, name }), heartbeat(instance.id));
  const stopBeating = every(clock, heartbeatMs, beat);
  beat();
  let closing = false;
  void instance.stopped.then(() => {
    stopBeating();
    if (!closing) handler.endStreams();
  });

  return {
    subject: subjectFor("prompt", { owner, name }),
    async close() {
      closing = true;
      stopBeating();
      await instance.stop();
      await within(settings.limits.closeMs, handler.finished());
      handler.endStreams();
      await within(REFUSALS_MS, handler.finished());
    },
  };
}
