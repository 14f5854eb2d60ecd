import { runtime } from "../../../lib/runtime.js";

export async function POST() {
  return new Response((await runtime.agent("echo", "alice").ask("Hi.")).text);
}
