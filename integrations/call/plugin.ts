import { z } from "zod";
import { type Plugin, type PluginHost, SafepointError } from "../../actors/index.ts";
import { announce, type Call, type CallAgent, callOf, callSchema, RECORD } from "./call-record.ts";
import type { CarrierLink } from "./carrier.ts";
import { commandsFor } from "./commands.ts";
import { HangUps } from "./hang-ups.ts";
import { advance, type Dialler, endCall, openCall } from "./lifetime.ts";
import { lineTools } from "./line-tools.ts";
import type { Settings } from "./options.ts";
import { asJson, CHECKPOINTS, PLUGIN } from "./protocol.ts";
import { Session } from "./session.ts";
import { noteMessage } from "./transcript.ts";
import { REASONS, renderInstructions } from "./wording.ts";

const assignmentSchema = z.object({ phoneCall: z.object({ to: z.string() }) });

function linkFor(host: PluginHost, plugin: Plugin<Call>, { answer }: Settings): CarrierLink {
  const agentOf = (name: string) => host.agent(host.kind, name);
  return {
    signal: host.signal,
    report: host.report,
    async incoming({ id, from, to }) {
      const taken = await answer?.({ id, from, to });
      if (!taken) return undefined;
      const name = taken.name ?? id;
      const agent = agentOf(name);
      const [isBusy, { parked }] = await Promise.all([agent.query(plugin, "isBusy", id), agent.status()]);
      if (isBusy || parked) return undefined;
      await agent.command(PLUGIN, "incoming", asJson({ id, from, metadata: taken.metadata ?? undefined }));
      return name;
    },
    connected: (call, line) => new Session(host, call, line).hear,
    ended: ({ id, reference }, outcome) => agentOf(reference).command(PLUGIN, "ended", { id, outcome }),
  };
}

export function phonePlugin(settings: Settings): Plugin<Call> {
  const { carrier, kind, limitMs, transferTo } = settings;
  const targetsOf = async ({ address, root, metadata }: CallAgent) =>
    (typeof transferTo === "function" ? await transferTo({ address, root, metadata }) : transferTo) ?? {};
  const hangUps = new HangUps(carrier);
  const dialler: Dialler = { dial: (call) => carrier.dial(call), hangUp: (id) => hangUps.request(id) };
  let newestHost: PluginHost | undefined;
  const plugin: Plugin<Call> = {
    name: PLUGIN,
    schema: callSchema,
    holdsTask: true,
    start(host) {
      if (host.kind !== kind) {
        const problem = `This phone's plugin is for the kind ${kind}, and not ${host.kind}. Give createPhone that kind.`;
        throw new SafepointError("invalid_config", problem);
      }
      newestHost = host;
      hangUps.start(host);
      host.onServing(async () => carrier.listen(linkFor(host, plugin, settings)));
    },
    // The model speaks only to an open line, or after the call.
    beforeModel: (agent, signal) => agent.until(() => (callOf(agent)?.stage ?? "live") === "live", signal),
    prompt: async (agent) => ({ system: renderInstructions(Object.keys(await targetsOf(agent))) }),
    tools: async (agent) => lineTools(agent, await targetsOf(agent)),
    commands: commandsFor(limitMs, (error) => newestHost?.report(error)),
    // A carrier may tell of the same call twice.
    queries: { isBusy: (id, records) => records.some(({ data }) => data.id !== id) },
    on: {
      input({ event, strategy }, agent) {
        const to = event.parent?.depth && assignmentSchema.safeParse(event.context).data?.phoneCall.to;
        if (to) openCall(agent, { direction: "outbound", number: to, limitMs });
        // A halt.
        else if (strategy === "cancel" && event.content === undefined) agent.records.delete(RECORD);
      },
      error({ code }, agent) {
        if (code === "parked") agent.records.delete(RECORD);
      },
      message: noteMessage,
      reply: noteMessage,
      discarded: noteMessage,
      turnEnded({ status }, agent) {
        if (status === "failed") endCall(agent, REASONS.modelFailed);
      },
    },
    alarm: (_, agent, signal) => advance(agent, dialler, signal),
    async cleanup({ data: { id } }, agent) {
      announce(agent, { name: "ended", data: { id } });
      if (id) await Promise.all([hangUps.request(id), agent.shared.set(CHECKPOINTS, id, undefined)]);
    },
  };
  return plugin;
}
