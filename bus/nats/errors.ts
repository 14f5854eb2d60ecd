import { ErrorCode, NatsError } from "nats";
import { messageOf, SafepointError } from "../../base/error.ts";

/** The `err_code` values of the JetStream API that we act on. */
export const API = {
  unavailable: 10008,
  noConsumer: 10014,
  noMessage: 10037,
  noSequence: 10043,
  deleteFailed: 10057,
  nameInUse: 10058,
  noStream: 10059,
  wrongLastSequence: 10071,
  notClustered: 10074,
  notEnabled: 10076,
  storeFailed: 10077,
  maxBytesRequired: 10113,
  tooManyRequests: 10167,
} as const;

/** Newer clusters answer so while another write with that id, or on that subject, has yet to be applied. */
const IN_FLIGHT = [10158, 10163, 10164];

const PASSING = [API.unavailable, API.tooManyRequests, ...IN_FLIGHT];

/** The account's limit and the server's. */
const NO_RESOURCES = [10002, 10023, 10028, 10047];

export const codeOf = (error: unknown): string | undefined => (error as NatsError | undefined)?.code;

export const apiCodeOf = (error: unknown): number | undefined =>
  (error as NatsError | undefined)?.api_error?.err_code;

/** A lost connection, or a stream that is overrun or between leaders. The same request may well succeed soon. */
export function isPassing(error: unknown): boolean {
  const apiCode = apiCodeOf(error);
  if (apiCode !== undefined) return PASSING.includes(apiCode);
  const code = codeOf(error);
  return code === ErrorCode.Timeout || code === ErrorCode.NoResponders || code === ErrorCode.Disconnect;
}

export const saidIn = (error: unknown): string =>
  (error as NatsError | undefined)?.api_error?.description ?? messageOf(error);

/** A stream, the account or the server has reached its limit. The same write succeeds once there is room. */
export function isFull(error: unknown): boolean {
  const apiCode = apiCodeOf(error) ?? 0;
  if (apiCode === API.storeFailed) return /maximum (bytes|messages)|no space/i.test(saidIn(error));
  return NO_RESOURCES.includes(apiCode);
}

/** A passing fault of our own finding. */
export const tryAgain = (): NatsError => NatsError.errorForCode(ErrorCode.Timeout);

const REMEDIES: [symptom: RegExp, remedy: string][] = [
  [
    /permissions.violation/i,
    "Grant this NATS user that subject: docs/reference/security.md lists what it needs.",
  ],
  [/authorization|authentication/i, "Check the credentials given to natsBus."],
  [/max_payload|size exceeds/i, "Send less, or raise max_payload on the server."],
  [/number of streams/i, "Raise the account's max_streams: each kind needs five, and all share one more."],
  [/consumers limit/i, "Raise the account's max_consumers: each kind needs two."],
  [/max stream bytes/i, "Lower the maxBytes option of natsBus, or raise the account's limit for one stream."],
  [/tiered limit/i, "Set the replicas option of natsBus to a number that the account has limits for."],
  [
    /maximum subscriptions/i,
    "Raise that limit: a worker needs about 20 for each kind, and two for each loaded agent.",
  ],
  [/peers|replicas/i, "Start more servers, or lower the replicas option of natsBus."],
  [/stream not found/i, "Someone has deleted it. Restore it from a backup."],
  [/overlap/i, "Another stream has these subjects. Give natsBus a namespace."],
  [/jetstream not enabled/i, "Enable JetStream for this account."],
];

/** Says what we were doing, what NATS said, and what to do about it. */
export function explainFailure(doing: string, error: unknown): SafepointError {
  if (error instanceof SafepointError) return error;
  const said = saidIn(error);
  if (isFull(error)) {
    const problem = `Could not ${doing}: ${said}. The store is full. Free some, or raise its limit.`;
    return new SafepointError("bus_full", problem, { cause: error });
  }
  if (isPassing(error)) {
    const problem = `Could not ${doing}: JetStream did not answer (${said}), so the outcome is unknown.`;
    return new SafepointError("bus_unreachable", `${problem} Check that the servers are up.`, {
      cause: error,
    });
  }
  const remedy = REMEDIES.find(([symptom]) => symptom.test(said))?.[1] ?? "";
  return new SafepointError("bus_failed", `Could not ${doing}: ${said}. ${remedy}`.trim(), { cause: error });
}
