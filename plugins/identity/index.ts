export { addresses, agentsAt, identityOf, identityPlugins } from "./addresses.ts";
export { type Identity, identitySchema, MAIL_ADDRESS } from "./identity.ts";
