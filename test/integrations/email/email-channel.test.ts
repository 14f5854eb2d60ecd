import { once } from "node:events";
import { chmodSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { inspect } from "node:util";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../../base/clock.ts";
import { SafepointError } from "../../../base/error.ts";
import { emailChannel, emailTransport } from "../../../integrations/email/index.ts";
import { DOVECOT, hasDovecot, loopbackCertificate, startMailServers } from "../../support/mail-servers.ts";
import { freePort } from "../../support/nats-server.ts";

test("bad options are named, and the common ones pass through", () => {
  const account = { host: "127.0.0.1", user: "u", password: "p" };
  expect(() => emailChannel({ ...account, password: undefined })).toThrow(/emailChannel.*password/);
  expect(() => emailChannel({ ...account, folder: "x" })).toThrow(
    expect.objectContaining({ code: "invalid_config", message: expect.stringContaining("folder") }),
  );
  const common = {
    to: { kind: "a", name: "b" },
    filter: () => true,
    urgent: () => false,
    description: "Mail",
  };
  expect(emailChannel({ ...account, ...common })).toEqual({
    name: "email",
    ...common,
    run: expect.any(Function),
  });
});

describe.skipIf(!hasDovecot)(`emailChannel ${DOVECOT}`, () => {
  let servers;
  let accounts = 0;
  beforeAll(async () => {
    servers = await startMailServers();
    return servers.stop;
  });

  /** A new mailbox, and the state that the runs of its channel share. */
  function account(options = {}) {
    const user = `agent${++accounts}@example.com`;
    const channel = emailChannel({ ...servers.imap(user), ...options });
    const stored = new Map();
    const state = {
      get: async (key) => stored.get(key),
      set: async (key, value) => void stored.set(key, value),
    };
    return {
      user,
      imap: (act) => servers.withImap(user, act),
      send: (subject, mail = {}) =>
        servers.send({ from: "pat@example.org", to: user, subject, text: "Hi", ...mail }),
      async run(accept = (_) => {}) {
        const control = new AbortController();
        const events = [];
        const reports = [];
        let ended;
        await new Promise((ready) => {
          const deliver = async (event) => {
            await accept(event);
            events.push(event);
          };
          const report = (error) => reports.push(error);
          const isDeclared = async () => false;
          const link = {
            signal: control.signal,
            clock: systemClock,
            ready,
            deliver,
            report,
            state,
            isDeclared,
          };
          ended = channel.run(link).catch((error) => error);
          ended.then(ready);
        });
        const stop = () => {
          control.abort();
          return ended;
        };
        onTestFinished(stop);
        const gets = (...subjects) =>
          expect.poll(() => events.map(({ content }) => content.subject)).toEqual(subjects);
        return { events, reports, ended, stop, gets };
      },
    };
  }

  test("new mail is pushed, old mail is skipped, and the uid lets a tool find the mail, still unread", async () => {
    const { send, run, imap } = account();
    await send("Old");
    const { gets, events, stop } = await run();
    await send("First");
    await gets("First");
    await send("Second", { attachments: [{ filename: "a.bin", content: Buffer.of(0, 255) }] });
    await gets("First", "Second");
    const { source, content, attachments } = events[1];
    expect(source).toEqual({ type: "email", sender: "pat@example.org" });
    expect([...attachments[0].data]).toEqual([0, 255]);
    const found = await imap(async (client) => {
      await client.mailboxOpen(content.mailbox);
      return client.fetchOne(content.uid, { envelope: true, flags: true }, { uid: true });
    });
    expect([found.envelope.subject, found.flags.has("\\Seen")]).toEqual(["Second", false]);
    expect(await stop()).toBeUndefined();
  });

  test("mail from a downtime is caught up in order, and what was handled is not repeated", async () => {
    const { send, run } = account({ existing: "deliver" });
    await send("Old");
    const first = await run();
    await first.gets("Old");
    await first.stop();
    await send("A");
    await send("B");
    await (await run()).gets("A", "B");
  });

  test("mail that arrives during a delivery is not left waiting", async () => {
    const { send, run } = account({ existing: "deliver" });
    await send("A");
    await (await run(({ content }) => content.subject === "A" && send("B"))).gets("A", "B");
  });

  test("a mail that was not stored is given again, with the same id", async () => {
    const { send, run } = account({ existing: "deliver" });
    await send("A");
    const failed = await run(({ id }) => Promise.reject(new Error(id)));
    const { message: id } = await failed.ended;
    const { gets, events } = await run();
    await gets("A");
    expect(events[0].id).toBe(id);
  });

  test("two workers agree on ids, and a reused Message-ID gets an id of its own", async () => {
    const { send, run } = account();
    const workers = [await run(), await run()];
    await send("Forged", { messageId: "<1@example.org>" });
    await send("Real", { messageId: "<1@example.org>" });
    for (const { gets } of workers) await gets("Forged", "Real");
    const [one, other] = workers.map(({ events }) => events.map(({ id }) => id));
    expect(one).toEqual(other);
    expect(one[0]).not.toBe(one[1]);
  });

  test("a rebuilt mailbox loses no mail, and repeats only the latest, under its old id", async () => {
    const { run, imap } = account({ mailbox: "Work", existing: "deliver" });
    const fill = (days) =>
      imap(async (client) => {
        await client.mailboxCreate("Work");
        for (const day of days)
          await client.append("Work", `Subject: ${day}\r\n\r\n.`, [], new Date(2020, 0, day));
      });
    await fill([1, 2, 3]);
    const before = await run();
    await before.gets("1", "2", "3");
    await before.stop();
    await imap((client) => client.mailboxDelete("Work"));
    await fill([4, 1, 3]);
    const after = await run();
    await after.gets("4", "3");
    expect(after.events[1].id).toBe(before.events[2].id);
    await fill([5]);
    await after.gets("4", "3", "5");
  });

  test("its own mail, an out-of-office and a bounce wake nobody, but marketing does", async () => {
    const { send, run, user } = account();
    const { gets, events } = await run();
    await emailTransport({ ...servers.smtp, from: "notices@example.com" }).send(
      { id: "m1", urgency: "normal", text: "Own", attachments: [] },
      { address: user, signal: new AbortController().signal },
    );
    await send("Own too", { from: user.toUpperCase() });
    await send("Away", { headers: { "Auto-Submitted": "auto-replied" } });
    await send("Undeliverable", { envelope: { from: "", to: user } });
    await send("Sale", { list: { unsubscribe: "mailto:stop@example.org" } });
    await gets("Sale");
    expect(events[0].content.kind).toBe("list");
  });

  test("a huge mail arrives in part, and an invalid event is reported, and neither blocks the next", async () => {
    const { send, run } = account({ existing: "deliver", maxMailBytes: 4096 });
    await send("Huge", { attachments: [{ filename: "big.bin", content: Buffer.alloc(100_000) }] });
    await send("Invalid");
    await send("Next");
    const invalid = new SafepointError("invalid_event", "No.");
    const { gets, events, reports } = await run(
      ({ content }) => content.subject === "Invalid" && Promise.reject(invalid),
    );
    await gets("Huge", "Next");
    const omitted = [expect.stringContaining("4096"), expect.stringContaining("big.bin")];
    expect(events[0]).toMatchObject({ content: { text: "Hi", omitted }, attachments: [] });
    expect(reports).toEqual([invalid]);
  });

  test("a mail that the server cannot read is announced after three tries, and the next one follows", async () => {
    const { send, run, user } = account({ existing: "deliver" });
    await send("Damaged");
    for (const folder of ["new", "cur"].map((name) => join(servers.maildir(user), name))) {
      for (const file of readdirSync(folder)) chmodSync(join(folder, file), 0);
    }
    await send("Next");
    for (let tries = 0; tries < 3; tries++) expect(await (await run()).ended).toBeInstanceOf(Error);
    const { gets, events } = await run();
    await gets("", "Next");
    expect(events[0].content).toMatchObject({ uid: 1, omitted: [expect.stringContaining("server")] });
  });

  test("a connection that the server drops ends the run, so that it can be run again", async () => {
    const { run, imap } = account({ mailbox: "Brief" });
    await imap((client) => client.mailboxCreate("Brief"));
    const { ended } = await run();
    await imap((client) => client.mailboxDelete("Brief"));
    expect((await ended).message).toMatch(/^IMAP 127.0.0.1/);
  });

  test("a wrong password or mailbox is invalid_config, but a server that is down is not", async () => {
    const failure = async (options) => (await account(options).run()).ended;
    const refused = await failure({ password: "wrong-secret" });
    expect(refused.code).toBe("invalid_config");
    expect(inspect(refused, { depth: null })).not.toContain("wrong-secret");
    expect(await failure({ mailbox: "Nowhere" })).toMatchObject({ code: "invalid_config" });
    const down = await failure({ port: await freePort() });
    expect([down.code, down.message]).toEqual([undefined, expect.stringContaining("ECONNREFUSED")]);
  });

  test("mail comes over TLS, but only from a server whose certificate is trusted", async () => {
    const certificate = loopbackCertificate();
    const { host, port } = servers.imap("");
    const proxy = createServer(certificate, (socket) =>
      pipeline(socket, connect(port, host), socket, () => {}),
    );
    await once(proxy.listen(0, host), "listening");
    onTestFinished(() => void proxy.close());
    const options = { port: proxy.address().port, tls: "implicit", existing: "deliver" };
    expect((await (await account(options).run()).ended).message).toMatch(/certificate/);
    const { send, run } = account({ ...options, ca: certificate.cert });
    await send("Private");
    await (await run()).gets("Private");
  });

  test("where TLS is required, a server without it is refused", async () => {
    const { ended } = await account({ tls: "starttls" }).run();
    expect((await ended).message).toMatch(/STARTTLS/);
  });
});
