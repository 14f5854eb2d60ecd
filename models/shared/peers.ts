// The optional peers that the root entry point can reach. A bundler fails on a package that is not installed, unless
// its import is awaited directly within a `try`.
import { importOptional } from "../../base/optional-imports.ts";

const PEERS = {
  async openai() {
    try {
      return await import("openai");
    } catch (error) {
      return Promise.reject(error);
    }
  },
  async "@anthropic-ai/sdk"() {
    try {
      return await import("@anthropic-ai/sdk");
    } catch (error) {
      return Promise.reject(error);
    }
  },
  async "@ai-sdk/google"() {
    try {
      return await import("@ai-sdk/google");
    } catch (error) {
      return Promise.reject(error);
    }
  },
  async ws() {
    try {
      return await import("ws");
    } catch (error) {
      return Promise.reject(error);
    }
  },
};

/** Imports an optional peer, or says how to install it. */
export const importPeer = <Name extends keyof typeof PEERS>(name: Name) =>
  importOptional<unknown>(name, PEERS[name]()) as ReturnType<(typeof PEERS)[Name]>;
