import { runtime } from "../lib/runtime.js";

export const dynamic = "force-dynamic";

export default async function Page() {
  const { text } = await runtime.agent("echo", "alice").ask("Hi.");
  return <main>{text}</main>;
}
