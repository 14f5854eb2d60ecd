import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { systemClock } from "../../base/clock.ts";
import { webhookChannel } from "../../integrations/channels/webhook/webhook-channel.ts";

const secret = "sample-secret";
const hello = { repository: "Codertocat/Hello-World", sender: "Codertocat" };

/** The summary that each file must give, and what a filter must find in its payload. A ping gives no event. */
const expectations = {
  "github-ping.json": { event: "ping" },
  "github-issues-opened.json": {
    ...hello,
    event: "issues",
    action: "opened",
    title: "Spelling error in the README file",
    url: "https://github.com/Codertocat/Hello-World/issues/1",
    holds: ({ issue }) => issue.number === 1 && issue.labels[0].name === "bug" && /spelled/.test(issue.body),
  },
  "github-push.json": {
    ...hello,
    event: "push",
    title: "Initial commit",
    url: "https://github.com/Codertocat/Hello-World/commit/6113728f27ae82c7b1a177c8d03f9e96e0adf246",
    holds: ({ ref, commits }) => ref === "refs/heads/master" && commits[0].added[0] === "README.md",
  },
  "github-workflow-run-completed.json": {
    event: "workflow_run",
    action: "completed",
    repository: "octo-org/octo-repo",
    sender: "Codertocat",
    title: "ci(action): update actions/setup-node digest to 8c91899",
    url: "https://github.com/octo-org/octo-repo/actions/runs/289782451",
    conclusion: "success",
    holds: ({ workflow, workflow_run, repository }) =>
      workflow.name === "test" && workflow_run.head_branch === repository.default_branch,
  },
};

/** Signs a body and posts it to a listening channel. */
async function post(event, body, type) {
  const channel = webhookChannel({ port: 0, scheme: "github", secret });
  const stopping = new AbortController();
  const events = [];
  let ended;
  await new Promise((ready, reject) => {
    const deliver = async (each) => void events.push(JSON.parse(JSON.stringify(each)));
    ended = channel.run({ signal: stopping.signal, clock: systemClock, ready, deliver }).catch(reject);
  });
  try {
    const signature = `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
    const headers = { "content-type": type, "x-github-event": event, "x-hub-signature-256": signature };
    const { status } = await fetch(channel.url, { method: "POST", body, headers });
    return { status, events };
  } finally {
    stopping.abort();
    await ended;
  }
}

/** Posts a recorded GitHub payload in both of GitHub's encodings. */
export async function checkWebhook(path) {
  const name = basename(path);
  assert(Object.hasOwn(expectations, name), "It has no entry in test/samples/webhooks.ts.");
  const { holds, ...summary } = expectations[name];
  const text = readFileSync(path, "utf8");
  const form = new URLSearchParams({ payload: text }).toString();
  const bodies = { "application/json": text, "application/x-www-form-urlencoded": form };
  for (const [type, body] of Object.entries(bodies)) {
    const { status, events } = await post(summary.event, body, type);
    assert.deepEqual([status, events.length], holds ? [202, 1] : [200, 0]);
    for (const { source, content } of events) {
      const { payload, ...rest } = content;
      assert.deepEqual([source, rest], [{ type: "github", sender: summary.sender }, summary]);
      assert(holds(payload), "The payload lacks what a filter needs.");
      const shown = JSON.stringify(content);
      assert.doesNotMatch(shown, /api\.github\.com/);
      assert(shown.length < 2500, `The content takes ${shown.length} characters.`);
    }
  }
}
