import { expect, it } from "vitest";
import { z } from "zod";
import { smsTransport, voiceTransport } from "../../../integrations/transports/twilio.ts";
import { failureOf, file, linked, sender, standIn } from "./stand-in.ts";

const [ACCOUNT, KEY, SERVICE] = ["AC", "SK", "MG"].map((kind) => kind + "0".repeat(32)) as [
  string,
  string,
  string,
];
const [FROM, TO] = ["+14155550100", "+14155550101"];
const Body = z.string().min(1).max(1600);
const SAY = /^<Response><Say( \w+="[^"]*")*>([^<&\p{Cc}]|\n|&(amp|lt|gt);)+<\/Say><\/Response>$/u;
const RESOURCES = {
  Messages: z.union([
    z.strictObject({ To: z.e164(), From: z.string().max(16), Body }),
    z.strictObject({ To: z.e164(), MessagingServiceSid: z.literal(SERVICE), Body }),
  ]),
  Calls: z.strictObject({ To: z.e164(), From: z.e164(), Twiml: z.string().max(4000).regex(SAY) }),
};
const refuse = (status: number, code: number) => Response.json({ code, message: "No", status }, { status });

/** Twilio's API, with one account and one API key. */
async function twilio() {
  const created: Record<string, string>[] = [];
  const server = await standIn(async (request) => {
    const logins = [`${ACCOUNT}:token`, `${KEY}:secret`].map((login) => `Basic ${btoa(login)}`);
    if (!logins.includes(String(request.headers.get("authorization")))) return refuse(401, 20003);
    const path = (name: string) => `/2010-04-01/Accounts/${ACCOUNT}/${name}.json`;
    const [, schema] =
      Object.entries(RESOURCES).find(([name]) => path(name) === new URL(request.url).pathname) ?? [];
    if (!schema) return refuse(404, 20404);
    const form = schema.safeParse(Object.fromEntries(await request.formData()));
    if (!form.success) return refuse(400, 20001);
    created.push(form.data);
    return Response.json({ sid: "SM1", status: "queued" }, { status: 201 });
  });
  const options = { accountSid: ACCOUNT, authToken: "token", from: "+1 (415) 555-0100", baseUrl: server.url };
  return {
    ...server,
    created,
    options,
    sms: sender(smsTransport(options), TO),
    call: sender(voiceTransport(options), TO),
  };
}

it("sends one SMS with the title, the text and the files' names", async () => {
  const { sms, created } = await twilio();
  expect(await sms({ title: "Trip", text: "a&To=1", attachments: [linked, file("a.csv")] })).toBe("sent");
  const Body = `Trip\n\na&To=1\n\nFile: plan.pdf ${linked.url}\nFile not sent: a.csv`;
  expect(created).toEqual([{ To: TO, From: FROM, Body }]);
});

it("cuts an SMS at 1,600 places, of which an emoji or a brace takes two", async () => {
  const { sms, created } = await twilio();
  for (const text of ["x".repeat(1600), "😀".repeat(801), "{".repeat(801)]) await sms({ text });
  const cut = ["😀", "{"].map((character) => `${character.repeat(795)}... (cut)`);
  expect(created.map(({ Body }) => Body)).toEqual(["x".repeat(1600), ...cut]);
});

it("sends from a Messaging Service, a short code or a name, with an API key", async () => {
  const { options, created } = await twilio();
  for (const from of [SERVICE, "12345", "Acme"]) {
    await sender(smsTransport({ ...options, from, apiKeySid: KEY, authToken: "secret" }), TO)();
  }
  expect(created).toMatchObject([{ MessagingServiceSid: SERVICE }, { From: "12345" }, { From: "Acme" }]);
});

it.each([
  ["+1 (415) 555-0101", TO],
  ["tel:+1.415.555.0101", TO],
  ["\u202a+1 415\u2011555\u20110101\u202c", TO],
  ["＋１ 415 555 0101", TO],
  ["0044 20 7946 0000", "+442079460000"],
  ["+44 (0)20 7946 0000", "+442079460000"],
])("reads the number %s as %s", async (address, To) => {
  const { sms, created } = await twilio();
  await sms({}, { address });
  expect(created).toMatchObject([{ To }]);
});

it.each([
  ["(415) 555-0101", "country code"],
  ["+1 415 555 0101 ext. 2", "extension"],
  ["+1 415", "7 to 15 digits"],
])("refuses the number %s, and says why", async (address, why) => {
  const { call, paths } = await twilio();
  expect(await failureOf(call({}, { address }))).toMatchObject({
    outcome: "refused",
    message: expect.stringContaining(why),
  });
  expect(paths).toEqual([]);
});

it("speaks TwiML as text, in the chosen voice, and reads out no file's URL", async () => {
  const { options, created } = await twilio();
  const call = sender(voiceTransport({ ...options, language: "de-DE", voice: "Polly.Vicki" }), TO);
  await call({ text: "</Say><Dial>1</Dial>\0&", attachments: [linked] });
  const speech = "&lt;/Say&gt;&lt;Dial&gt;1&lt;/Dial&gt; &amp;\n\nFile not sent: plan.pdf";
  const Twiml = `<Response><Say language="de-DE" voice="Polly.Vicki">${speech}</Say></Response>`;
  expect(created).toEqual([{ To: TO, From: FROM, Twiml }]);
});

it("cuts speech so that the escaped document fits", async () => {
  const { call, created } = await twilio();
  await call({ text: "&".repeat(1000) });
  expect(created[0]?.Twiml).toContain("&amp;... (cut)</Say>");
});

it.each([
  [400, 21610, "refused"],
  [429, 20429, "retry"],
  [500, 20500, "unknown"],
  [503, 20503, "retry"],
])("classes status %i with error %i as %s", async (status, code, outcome) => {
  const { sms, script } = await twilio();
  script.push(() => refuse(status, code));
  expect(await failureOf(sms())).toMatchObject({
    outcome,
    message: expect.stringContaining(`error ${code}`),
  });
});

it("is refused if the message is created as failed", async () => {
  const { sms, script } = await twilio();
  script.push(() => Response.json({ sid: "SM1", status: "failed" }, { status: 201 }));
  expect((await failureOf(sms())).outcome).toBe("refused");
});
