import PostalMime from "postal-mime";
import { manualClock } from "safepoint/simulator";
import { beforeAll, describe, expect, test } from "vitest";
import { emailChannel, emailTransport } from "../../../integrations/email/index.ts";
import { readMail } from "../../../integrations/email/read-mail.ts";
import { describeBuses } from "../../support/buses.ts";
import { last } from "../../support/family.ts";
import { call, start, until } from "../../support/harness.ts";
import { DOVECOT, hasDovecot, startMailServers } from "../../support/mail-servers.ts";

test.each([
  ["To and Cc, with no note", "", ["ada@x.test", "bob@x.test"]],
  ["To and Cc, if the note names the mailbox", "Delivered-To: All@x.test", ["ada@x.test", "bob@x.test"]],
  ["the note alone, as for a Bcc", "Delivered-To: Eve@x.test", ["eve@x.test"]],
  ["the address before a catch-all", "Delivered-To: all@x.test\nX-Original-To: <bob@x.test>", ["bob@x.test"]],
  [
    "the newest note of a forwarded mail",
    "Delivered-To: eve@x.test\nX-Original-To: ada@x.test",
    ["eve@x.test"],
  ],
  ["each address of one note", "Envelope-to: eve@x.test,\n bob@x.test", ["eve@x.test", "bob@x.test"]],
])("the recipients are %s", async (_, notes, to) => {
  const source = Buffer.from(`${notes}\nTo: Ada <ADA@x.test>\nCc: Team: bob@x.test;\n\nHi`.trim());
  const reading = { self: ["all@x.test"], maxAttachments: 0, maxAttachmentBytes: 0 };
  expect((await readMail({ mailbox: "INBOX", uid: 1, source }, reading)).parties).toEqual({ to });
});

test("a note names the mailbox even if the user name has no domain", async () => {
  const source = Buffer.from("Delivered-To: all@x.test\nX-Original-To: ada@x.test\n\nHi");
  const reading = { self: ["all"], maxAttachments: 0, maxAttachmentBytes: 0 };
  expect((await readMail({ mailbox: "INBOX", uid: 1, source }, reading)).parties).toEqual({
    to: ["ada@x.test"],
  });
});

describe.skipIf(!hasDovecot)(`declared addresses ${DOVECOT}`, () => {
  let servers;
  let domains = 0;
  let ends = 0;
  beforeAll(async () => {
    servers = await startMailServers();
    return servers.stop;
  });

  /** Alice and Bob, whose mail lands in one catch-all mailbox. */
  async function office({ channel, person = "pat", ...options } = {}) {
    const domain = `office${++domains}.test`;
    const at = (name) => `${name}@${domain}`;
    const { runtime } = await start({
      router: false,
      identity: ({ address: { name } }) => ({ name: `Dr. "${name}", Zoë`, email: at(name) }),
      channels: [emailChannel({ ...servers.imap(at("all")), ...channel })],
      messaging: { transports: [emailTransport(servers.smtp)], person: { addresses: { email: at(person) } } },
      script: (request) => (last(request) === "Write." ? call("reply_to_user", { text: "Report" }) : "Ok."),
      ...options,
    });
    const [alice, bob] = ["alice", "bob"].map((name) => runtime.agent("assistant", name));
    await Promise.all([alice.ask("Hi."), bob.ask("Hi.")]);
    const send = (subject, mail) =>
      servers.send({
        from: "pat@example.org",
        subject,
        ...mail,
        envelope: { from: "pat@example.org", to: at("all") },
      });
    const read = async (agent) =>
      (await agent.history({ limit: 100 }))
        .filter(({ role }) => role === "event")
        .map(({ text }) => JSON.parse(text))
        .map(({ kind, subject }) => `${kind} ${subject}`);
    /** What each has had. Mail is handled in order, so nothing can come after the last. */
    async function received() {
      const end = `end${++ends}`;
      await send(end, { to: [at("alice"), at("bob")] });
      const all = async (agent) => {
        await until(async () => (await read(agent)).includes(`personal ${end}`));
        return (await read(agent)).filter((mail) => !mail.startsWith("personal end"));
      };
      return { alice: await all(alice), bob: await all(bob) };
    }
    const firstMailOf = (name) =>
      until(() =>
        servers.withImap(at(name), async (client) => {
          const { exists } = await client.mailboxOpen("INBOX");
          return exists && (await client.fetchOne("1", { source: true })).source;
        }),
      );
    return { at, alice, send, received, firstMailOf };
  }

  describeBuses("one mailbox", (createBus) => {
    test("gives each agent its own mail, a Bcc too, and none that an agent wrote to a person", async () => {
      const { at, send, received } = await office({ bus: createBus() });
      await send("to", { to: at("ALICE") });
      await send("cc", { to: "kim@example.org", cc: at("bob") });
      for (const name of ["alice", "bob"])
        await send("bcc", { to: at("alice"), headers: { "Delivered-To": at(name) } });
      await send("unknown", { to: at("alice+tag") });
      await send("to itself", { from: at("alice"), to: at("alice") });
      await send("to a person", { from: at("Alice"), to: "kim@example.org", cc: at("alice") });
      expect(await received()).toEqual({
        alice: ["personal to", "personal bcc"],
        bob: ["personal cc", "personal bcc"],
      });
    });
  });

  test("an agent's mail has its name and address, in the header and the envelope", async () => {
    const { at, alice, firstMailOf } = await office();
    await alice.ask("Write.");
    expect(await PostalMime.parse(await firstMailOf("pat"))).toMatchObject({
      from: { name: 'Dr. "alice", Zoë', address: at("alice") },
      returnPath: at("alice"),
      messageId: expect.stringContaining(at("")),
    });
  });

  test("the channel's `to` gets no mail that an agent wrote to a person, and none of its own", async () => {
    const to = ({ content }) =>
      content.subject.startsWith("end") ? undefined : { kind: "assistant", name: "alice" };
    const { at, send, received } = await office({ channel: { to } });
    await send("to a person", { from: at("bob"), to: "kim@example.org" });
    await send("to bob", { from: at("alice"), to: at("bob") });
    await send("outside", { to: at("bob") });
    expect(await received()).toEqual({ alice: ["personal outside"], bob: [] });
  });

  test("one agent's mail wakes another and not itself, but its out-of-office wakes nobody", async () => {
    const { at, alice, send, received, firstMailOf } = await office({ person: "bob" });
    await alice.ask("Write.");
    await send("", { raw: await firstMailOf("bob") });
    await send("to all", { from: at("bob"), to: at("alice"), cc: at("bob") });
    await send("away", { from: at("bob"), to: at("alice"), headers: { "Auto-Submitted": "auto-replied" } });
    expect(await received()).toEqual({ alice: ["agent to all"], bob: ["agent Report"] });
  });

  test("two agents that answer each other are stopped and reported, and may write again a day later", async () => {
    const [clock, errors] = [manualClock(), []];
    const { at, send, received } = await office({ clock, errors });
    const write = (subject) => send(subject, { from: at("alice"), to: at("bob") });
    for (let count = 1; count <= 11; count++) await write(`${count}`);
    expect((await received()).bob.at(-1)).toBe("agent 10");
    expect(errors.map(({ message }) => message)).toEqual([expect.stringContaining("may be a loop")]);
    await clock.advance(86_400_000);
    await write("next day");
    expect((await received()).bob.at(-1)).toBe("agent next day");
  });
});
