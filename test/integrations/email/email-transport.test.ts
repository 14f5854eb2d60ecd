import { buffer } from "node:stream/consumers";
import { inspect } from "node:util";
import PostalMime from "postal-mime";
import { expect, onTestFinished, test } from "vitest";
import { emailTransport } from "../../../integrations/email/index.ts";
import { loopbackCertificate, startSmtp } from "../../support/mail-servers.ts";
import { freePort } from "../../support/nats-server.ts";

const from = "Assistant <agent@example.com>";
const certificate = loopbackCertificate();
const reply = (responseCode, text = "No") => Object.assign(new Error(text), { responseCode });

async function setUp(handlers = {}, options = {}) {
  const mails = [];
  const smtp = await startSmtp({
    async onData(stream, { envelope, user }, done) {
      mails.push({ ...(await PostalMime.parse(await buffer(stream))), envelope, user });
      done();
    },
    ...handlers,
  });
  onTestFinished(smtp.stop);
  const transport = emailTransport({ host: smtp.host, port: smtp.port, from, ...options });
  const control = new AbortController();
  const send = (message = {}, address = "alice@example.org", identity = undefined) =>
    transport.send(
      { id: "m1", urgency: "normal", text: "Done.\nAll of it.", attachments: [], ...message },
      { address, from: identity, signal: control.signal },
    );
  const hangUp = () => {
    for (const connection of smtp.server.connections) connection._socket.destroy();
  };
  return { mails, send, control, hangUp };
}

test("a message becomes a plain mail that autoresponders leave alone, with files by bytes and links as text", async () => {
  const { mails, send } = await setUp(
    { onAuth: ({ username, password }, _, done) => done(null, { user: `${username}:${password}` }) },
    { user: "agent", password: "secret" },
  );
  const attachments = [
    { name: "a.bin", mediaType: "application/octet-stream", data: Uint8Array.of(0, 255) },
    { name: "b.pdf", mediaType: "application/pdf", url: "https://example.org/b.pdf" },
  ];
  expect(await send({ attachments })).toBe("sent");
  expect(mails).toMatchObject([
    {
      user: "agent:secret",
      from: { name: "Assistant", address: "agent@example.com" },
      subject: "Done.",
      text: expect.stringContaining("All of it.\n\nb.pdf: https://example.org/b.pdf"),
      attachments: [{ filename: "a.bin" }],
    },
  ]);
  expect([...new Uint8Array(mails[0].attachments[0].content)]).toEqual([0, 255]);
  expect(mails[0].headers.find(({ key }) => key === "auto-submitted").value).toBe("auto-generated");
});

test("the Message-ID follows from the message's id", async () => {
  const { mails, send } = await setUp();
  for (const id of ["a b", "a b", "c"]) await send({ id });
  const [first, again, other] = mails.map(({ messageId }) => messageId);
  expect(first).toMatch(/^<\w+@example\.com>$/);
  expect([again === first, other === first]).toEqual([true, false]);
});

test("neither a title, a file nor an address can add a header or a recipient", async () => {
  const { mails, send } = await setUp();
  const line = "\r\nBcc: eve@example.org";
  const file = { name: `a${line}`, mediaType: `text/plain${line}`, data: Buffer.from("x") };
  await send({ title: `Hi${line}`, attachments: [file] });
  expect(mails[0].subject).toBe("Hi Bcc: eve@example.org");
  expect(mails[0].bcc).toBeUndefined();
  expect(mails[0].envelope.rcptTo).toMatchObject([{ address: "alice@example.org" }]);
  await expect(send({}, "a@example.org, eve@example.org")).rejects.toMatchObject({ outcome: "refused" });
});

test.each([
  ["onConnect", 421, "retry"],
  ["onRcptTo", 450, "retry"],
  ["onRcptTo", 550, "refused"],
  ["onData", 451, "retry"],
  ["onData", 554, "refused"],
])("a server that answers %s with %i gives %s", async (stage, code, outcome) => {
  const { send } = await setUp({
    async [stage](...args) {
      if (stage === "onData") await buffer(args[0]);
      args.at(-1)(reply(code));
    },
  });
  await expect(send()).rejects.toMatchObject({ outcome, message: expect.stringContaining(String(code)) });
});

test.each([
  ["lost", "onMailFrom", "retry"],
  ["lost", "onData", "unknown"],
  ["aborted", "onMailFrom", "retry"],
  ["aborted", "onData", "unknown"],
])("a connection that is %s at %s gives %s", async (how, stage, outcome) => {
  const { send, control, hangUp } = await setUp({
    async [stage](stream) {
      if (stage === "onData") await buffer(stream);
      if (how === "lost") hangUp();
      else control.abort();
    },
  });
  await expect(send()).rejects.toMatchObject({ outcome });
});

test("a server that is down is tried again", async () => {
  const { send } = await setUp({}, { port: await freePort() });
  await expect(send()).rejects.toMatchObject({ outcome: "retry" });
});

test("a password that the server echoes stays out of the error", async () => {
  const { send } = await setUp(
    { onAuth: ({ password }, _, done) => done(reply(535, `Bad ${password}`)) },
    { user: "agent", password: "hunter2" },
  );
  const error = await send().catch((error) => error);
  expect(error).toMatchObject({ outcome: "refused", message: expect.stringContaining("Bad [password]") });
  expect(inspect(error, { depth: null })).not.toContain("hunter2");
});

test.each([
  ["has no TLS", {}, "starttls", /STARTTLS/],
  [
    "upgrades with an untrusted certificate",
    { ...certificate, disabledCommands: [] },
    "starttls",
    /certificate/,
  ],
  ["opens with an untrusted certificate", { ...certificate, secure: true }, "implicit", /certificate/],
])("where TLS is required, a server that %s gets nothing", async (_, server, tls, problem) => {
  const { send, mails } = await setUp(server, { tls });
  await expect(send()).rejects.toThrow(problem);
  expect(mails).toEqual([]);
});

test.each([
  ["starttls", { disabledCommands: [] }],
  ["implicit", { secure: true }],
])("mail goes over %s TLS to a server whose authority is given", async (tls, server) => {
  const onMailFrom = (_, { secure }, done) => done(secure ? null : reply(530));
  const { send } = await setUp({ ...certificate, ...server, onMailFrom }, { tls, ca: certificate.cert });
  expect(await send()).toBe("sent");
});

test("bad options are named", () => {
  expect(() => emailTransport({ host: "127.0.0.1", from: "Assistant" })).toThrow(/emailTransport.*from/);
  expect(() => emailTransport({ host: "127.0.0.1", from, user: "agent" })).toThrow(/password/);
});

test("what an identity leaves out comes from the option, and a mail with no sender is refused", async () => {
  const { mails, send } = await setUp();
  for (const identity of [{ name: "Ada" }, { email: "ada@example.com" }]) await send({}, undefined, identity);
  expect(mails.map(({ from, envelope }) => [from.name, from.address, envelope.mailFrom.address])).toEqual([
    ["Ada", "agent@example.com", "agent@example.com"],
    ["Assistant", "ada@example.com", "ada@example.com"],
  ]);
  const bare = await setUp({}, { from: undefined });
  await expect(bare.send({}, undefined, { name: "Ada" })).rejects.toMatchObject({
    outcome: "refused",
    message: expect.stringMatching(/no sender.*`identity`.*`from`/),
  });
});
