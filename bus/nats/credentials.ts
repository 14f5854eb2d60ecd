import { readFile } from "node:fs/promises";
import { type Authenticator, credsAuthenticator } from "nats";
import { messageOf, SafepointError } from "../../base/error.ts";

/** Reads a `.creds` file, for the `authenticator` option of `natsBus`. */
export async function readCredentials(file: string): Promise<Authenticator> {
  try {
    // The client's parser fails on Windows line ends, and on the spaces that a paste leaves before them.
    const text = (await readFile(file, "utf8")).replace(/[ \t\r]+$/gm, "");
    const authenticator = credsAuthenticator(Buffer.from(text));
    // It parses the file when it is first used, where a bad one would pass for an unreachable server.
    authenticator();
    return authenticator;
  } catch (cause) {
    const problem = `Cannot read NATS credentials from ${file}: ${messageOf(cause)}`;
    throw new SafepointError("invalid_config", problem, { cause });
  }
}
