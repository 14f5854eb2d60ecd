import { Agent, request } from "node:http";
import { bareLoop, type Stream } from "./bare-loop.ts";
import type { Setup, Subject } from "./subject.ts";

export function create({ baseURL, work }: Setup): Subject {
  const agent = new Agent({ keepAlive: true });
  const options = { method: "POST", agent, headers: { "content-type": "application/json" } };
  const stream: Stream = (body, signal, onChunk) =>
    new Promise((resolve, reject) => {
      const outgoing = request(`${baseURL}/chat/completions`, { ...options, signal }, (response) => {
        if (response.statusCode !== 200) reject(new Error(`The server gave ${response.statusCode}.`));
        let rest = "";
        response.setEncoding("utf8").on("end", resolve).on("error", reject);
        response.on("data", (text) => {
          const events = (rest + text).split("\n\n");
          rest = events.pop() ?? "";
          for (const event of events) if (event !== "data: [DONE]") onChunk(JSON.parse(event.slice(6)));
        });
      });
      outgoing.on("error", reject).end(JSON.stringify(body));
    });
  return bareLoop(stream, work);
}
