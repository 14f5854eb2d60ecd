import { join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { ntfyTransport } from "../../../integrations/transports/ntfy.ts";
import { hasNtfy, NTFY, startNtfy } from "../../support/ntfy-server.ts";
import { failureOf, file, linked, links, sender } from "./stand-in.ts";

interface Published {
  message: string;
  title?: string;
  priority?: number;
  attachment?: { name: string; url: string };
}

describe.skipIf(!hasNtfy)(`the ntfy transport ${NTFY}`, () => {
  const token = `tk_${"a".repeat(29)}`;
  let server: Awaited<ReturnType<typeof startNtfy>>;
  let topics = 0;

  beforeAll(async () => {
    server = await startNtfy((dir) => ({
      "attachment-cache-dir": join(dir, "files"),
      "attachment-file-size-limit": "10k",
      "auth-file": join(dir, "users.db"),
      "auth-default-access": "read-only",
      // Shaped like a bcrypt hash, and of no password.
      "auth-users": [`agent:$2a$10$${"a".repeat(53)}:admin`],
      "auth-tokens": [`agent:${token}`],
    }));
    return server.stop;
  });

  function topic() {
    const name = `topic-${topics++}`;
    const published = async (): Promise<Published[]> => {
      const lines = await (await fetch(`${server.url}/${name}/json?poll=1`)).text();
      return lines.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
    };
    return { send: sender(ntfyTransport({ baseUrl: server.url, token }), name), published };
  }

  it("publishes the words as they are, with a priority for each urgency", async () => {
    const { send, published } = topic();
    const text = '**停止** {{.x}} C:\\new\n"two"';
    for (const urgency of ["low", "normal", "urgent"] as const) {
      expect(await send({ urgency, text, title: "Grüße\r\nX-Tags: skull" })).toBe("sent");
    }
    const messages = await published();
    const title = "Grüße X-Tags: skull";
    expect(messages).toMatchObject([2, 3, 5].map((priority) => ({ priority, title, message: text })));
    expect(messages.filter((message) => "tags" in message || "content_type" in message)).toEqual([]);
  });

  it("makes buttons of a card's first three links", async () => {
    const { send, published } = topic();
    await send({ card: { title: "Trip", links: links(5) } });
    expect(await published()).toMatchObject([
      { actions: links(3).map((link) => ({ action: "view", ...link })) },
    ]);
  });

  it("splits by bytes, so that no part becomes a file, and rings once", async () => {
    const { send, published } = topic();
    await send({ text: "😀".repeat(1024), urgency: "urgent" });
    expect(await published()).toMatchObject([
      { message: "😀".repeat(1023), priority: 5 },
      { message: "😀", priority: 2 },
    ]);
  });

  it("uploads files, and names one that is a link or that the server refuses", async () => {
    const { send, published } = topic();
    await send({ attachments: [file("big.csv", "x".repeat(20_000)), file("Zählung.csv"), linked] });
    const messages = await published();
    expect(messages).toMatchObject([
      { message: `Hello\n\nFile: plan.pdf ${linked.url}` },
      { attachment: { name: "Zählung.csv" } },
      { message: "File not sent: big.csv" },
    ]);
    expect(await (await fetch(String(messages[1]?.attachment?.url))).text()).toBe("1,2");
  });

  it("is refused without the right token, or with a topic that is a path", async () => {
    const anonymous = sender(ntfyTransport({ baseUrl: server.url }), "alerts");
    expect(await failureOf(anonymous())).toMatchObject({
      outcome: "refused",
      message: "ntfy answered 403: forbidden",
    });
    const error = await failureOf(topic().send({}, { address: "a/b" }));
    expect(error).toMatchObject({ outcome: "refused", message: expect.stringContaining("1 to 64") });
  });

  it("may be retried over the rate limit, unless a part has gone", async () => {
    const { url, stop } = await startNtfy(() => ({
      "visitor-request-limit-burst": 1,
      "visitor-request-limit-replenish": "1h",
    }));
    onTestFinished(stop);
    const send = sender(ntfyTransport({ baseUrl: url }), "alerts");
    expect((await failureOf(send({ text: "x".repeat(5000) }))).outcome).toBe("unknown");
    expect((await failureOf(send())).outcome).toBe("retry");
  });
});
