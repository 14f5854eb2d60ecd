import { z } from "zod";
import { withDeadline } from "../../base/clock.ts";
import type { Running } from "../isolation/isolation.ts";

const ANSWER_MS = 15_000;

const messageSchema = z.object({
  id: z.number().optional(),
  result: z.unknown().optional(),
  error: z.object({ message: z.string() }).optional(),
  method: z.string().optional(),
  params: z.unknown().optional(),
  sessionId: z.string().optional(),
});
type Message = z.infer<typeof messageSchema>;

export interface Command {
  params?: object;
  /** The tab that it is for. Default: the browser itself. */
  sessionId?: string;
  timeoutMs?: number;
}

/** The Chrome DevTools Protocol over a pipe: JSON messages that each end in a NUL. */
export class DevTools {
  readonly #running: Running;
  readonly #waiting = new Map<number, (answer: Pick<Message, "result"> | Error) => void>();
  readonly #listeners = new Set<(event: Message) => void>();
  #count = 0;
  #gone: Error | undefined;

  constructor(running: Running) {
    this.#running = running;
    let rest = "";
    running.stdout.setEncoding("utf8").on("data", (text: string) => {
      const [first = "", ...others] = text.split("\0");
      const pieces = [rest + first, ...others];
      rest = pieces.pop() ?? "";
      try {
        for (const piece of pieces) this.#receive(messageSchema.parse(JSON.parse(piece)));
      } catch {
        // A browser that breaks the protocol must not take the worker with it.
        running.kill();
      }
    });
    void running.ended.then(({ outOfMemory }) => {
      const how = outOfMemory ? "was closed, because it took more than desktop.memoryBytes" : "has closed";
      this.#gone = new Error(`The browser ${how}. It starts again when it is next used.`);
      for (const settle of this.#waiting.values()) settle(this.#gone);
    });
  }

  /** Its timer is what keeps the process alive meanwhile, since the browser does not. */
  send(method: string, { params, sessionId, timeoutMs = ANSWER_MS }: Command = {}): Promise<unknown> {
    if (this.#gone) return Promise.reject(this.#gone);
    const id = ++this.#count;
    const answered = new Promise((resolve, reject) => {
      this.#waiting.set(id, (answer) => {
        this.#waiting.delete(id);
        if (answer instanceof Error) reject(answer);
        else resolve(answer.result);
      });
      this.#running.stdin.write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    });
    const onDeadline = () =>
      this.#waiting.get(id)?.(new Error(`The browser has not answered in ${timeoutMs / 1000} s.`));
    return withDeadline(answered, { ms: timeoutMs, onDeadline });
  }

  /** Calls `listener` for each event of this name, and returns a function that ends that. */
  on<Params>(
    name: string,
    schema: z.ZodType<Params>,
    listener: (params: Params, sessionId: string) => void,
  ): () => void {
    const each = ({ method, params, sessionId = "" }: Message): void => {
      if (method === name) listener(schema.parse(params), sessionId);
    };
    this.#listeners.add(each);
    return () => void this.#listeners.delete(each);
  }

  #receive(message: Message): void {
    if (message.id === undefined) for (const listener of this.#listeners) listener(message);
    else this.#waiting.get(message.id)?.(message.error ? new Error(message.error.message) : message);
  }
}
