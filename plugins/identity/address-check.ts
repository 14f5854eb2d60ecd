import type { Agent } from "../../actors/agent/agent.ts";
import { emitError } from "../../actors/agent/complain.ts";
import { asSafepointError, SafepointError } from "../../base/error.ts";
import type { StoredMessage } from "../../bus/bus.ts";
import { decodeBody } from "../../bus/envelope.ts";
import { addresses, declare, identityOf, mayDeclare } from "./addresses.ts";
import type { Identity } from "./identity.ts";

/**
 * Decides whether an event that came by a declared address is still this agent's. What an identity function
 * gives can change while the agent rests, so the inbox waits at such an event until it has been asked again.
 */
export class AddressCheck {
  readonly #agent: () => Agent;
  #last: { seq: number; answer?: Identity | SafepointError } | undefined;

  constructor(agent: () => Agent) {
    this.#agent = agent;
  }

  get isUnderWay(): boolean {
    return this.#last !== undefined && !this.#last.answer;
  }

  /** Whether the message must wait for a check, which this then starts. */
  holds({ body, lane, seq }: StoredMessage): boolean {
    const agent = this.#agent();
    if (typeof agent.definition.identity !== "function" || this.#last?.seq === seq) return false;
    const decoded = decodeBody(body, { lane, id: "" });
    if ("problem" in decoded || !decoded.event.addressedTo) return false;
    if (agent.seen.has(decoded.id) || !mayDeclare(agent)) return false;

    const { jobs, inbox, limits } = agent;
    const finish = (answer: Identity | SafepointError): void => {
      this.#last = { seq, answer };
      jobs.abort("address deadline");
      jobs.abort("address");
      inbox.resume();
    };
    this.#last = { seq };
    jobs.after("address deadline", limits.hookMs, () =>
      finish(new SafepointError("hook_failed", "The identity function did not answer in time.")),
    );
    jobs.start("address", async (signal) => {
      const answer = await identityOf(agent).catch((error) => asSafepointError(error, "hook_failed"));
      if (!signal.aborted) finish(answer);
    });
    return true;
  }

  /** Why the agent must not take the event, if so. It also clears up whatever made the channel send it. */
  refusalOf({ seq }: StoredMessage, email: string): string | undefined {
    const agent = this.#agent();
    const answer = this.#last?.seq === seq ? this.#last.answer : undefined;
    if (answer instanceof SafepointError) {
      emitError(agent, answer, `An event for ${email} was refused, since that address could not be checked.`);
      return "The agent's address could not be checked.";
    }
    if (answer) declare(agent, answer);
    if (addresses.entriesOf(agent).some((each) => each.email === email)) return undefined;
    addresses.remove(agent, { email });
    return "The agent does not have that address.";
  }
}
