/** The content of an event from GitHub. A field is absent where the event has no such thing. */
export interface GithubContent {
  /** Such as `issues`, `push` or `workflow_run`. */
  event: string;
  action?: string;
  /** As `owner/name`. */
  repository?: string;
  /** The login of whoever caused it. */
  sender?: string;
  title?: string;
  /** The page that a person would open. */
  url?: string;
  /** How a run, a job or a check ended. */
  conclusion?: string;
  /** GitHub's payload under GitHub's names, trimmed unless the channel has `trim: false`. */
  payload: Record<string, unknown>;
}

type Fields = Record<string, unknown>;

export const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Where a payload keeps what it is about, the most specific first. */
const SUBJECTS = [
  "comment",
  "review",
  "pull_request",
  "issue",
  "discussion",
  "workflow_job",
  "workflow_run",
  "check_run",
  "check_suite",
  "release",
  "alert",
  "head_commit",
];
const NOISE = /^(_links|reactions|secret|gravatar_id|tree_id|avatar_url|(.*_)?node_id)$/;
const API_URL = /^https?:\/\/((api|uploads)\.|[^/]+\/api\/)/;
const DEEPEST = 16;

export function describeGithub(event: string, payload: Fields, { trim }: { trim: boolean }): GithubContent {
  const subjects = SUBJECTS.map((key) => payload[key]);
  return {
    event,
    action: firstText([payload], "action"),
    repository: firstText([payload.repository], "full_name"),
    sender: firstText([payload.sender], "login"),
    title: firstText(subjects, "title", "display_title", "name", "tag_name", "message")?.split("\n", 1)[0],
    url: firstText([...subjects, payload, payload.repository], "html_url", "compare"),
    conclusion: firstText(subjects, "conclusion"),
    payload: trim ? trimFields(payload, 0) : payload,
  };
}

const firstText = (places: unknown[], ...keys: string[]): string | undefined =>
  places
    .filter(isFields)
    .flatMap((place) => keys.map((key) => place[key]))
    .find((value): value is string => typeof value === "string" && value !== "");

const isNoise = (key: string, value: unknown): boolean =>
  value === null || NOISE.test(key) || (/(^|_)url$/.test(key) && API_URL.test(String(value)));

const trimFields = (fields: Fields, depth: number): Fields =>
  Object.fromEntries(
    Object.entries(fields)
      .filter(([key, value]) => !isNoise(key, value))
      .map(([key, value]) => [key, trimValue(value, depth + 1)]),
  );

function trimValue(value: unknown, depth: number): unknown {
  if (depth > DEEPEST) return null;
  if (Array.isArray(value)) return value.map((each) => trimValue(each, depth + 1));
  if (!isFields(value)) return value;
  if ("login" in value) return pick(value, "login", "type");
  if ("full_name" in value) return pick(value, "full_name", "default_branch", "private", "fork");
  return trimFields(value, depth);
}

const pick = (fields: Fields, ...keys: string[]): Fields =>
  Object.fromEntries(keys.filter((key) => key in fields).map((key) => [key, fields[key]]));
