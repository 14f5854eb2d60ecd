import { jwtAuthenticator, nkeys } from "nats";

const base64 = (value) => Buffer.from(value).toString("base64url");

function sign(issuer, subject, nats) {
  const claims = {
    iat: 1,
    iss: issuer.getPublicKey(),
    sub: subject.getPublicKey(),
    nats: { ...nats, version: 2 },
  };
  const text = [{ typ: "JWT", alg: "ed25519-nkey" }, claims]
    .map((part) => base64(JSON.stringify(part)))
    .join(".");
  return `${text}.${base64(issuer.sign(Buffer.from(text)))}`;
}

/** An operator with one account and user, as hosted NATS has them. Only such an account can have tiers of limits. */
export function operatorWith(limits) {
  const [operator, system, account] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createAccount()];
  const user = nkeys.createUser();
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const preload = (key, more) =>
    `${key.getPublicKey()}: "${sign(operator, key, { type: "account", limits: { ...unlimited, conn: -1, ...more } })}"`;
  return {
    config: `operator: "${sign(operator, operator, { type: "operator" })}"
      system_account: ${system.getPublicKey()}
      resolver: MEMORY
      resolver_preload { ${preload(system)}, ${preload(account, limits)} }`,
    authenticator: jwtAuthenticator(sign(account, user, { type: "user", ...unlimited }), user.getSeed()),
  };
}
