import { KIND } from "./agents.ts";

/** The users of the agents' handles. They keep what they sent and were told, for the checker. */
export class Callers {
  sent = [];
  calls = [];
  /** For each approved call, how many events had been sent by then. */
  approved = new Map();
  /** The approvals and the messages to the person that nobody has responded to. */
  prompts = [];
  #reminded = new Set();
  #world;

  constructor(world) {
    this.#world = world;
  }

  /** Calls a method of a handle, and does not wait for it. The record gets `value` or `error`, and `over`. */
  call(to, method, ...rest) {
    const handle = this.#world.host.process.client.agent(KIND, to);
    return this.#track({ to, method }, handle[method](...rest));
  }

  post(to, envelope, { method = "send", routed = false, file = false } = {}) {
    const index = this.sent.length;
    const message = { to, id: `e${index}`, text: `<message ${index}>`, routed };
    if (file) message.file = Buffer.from(`<file ${index}>`);
    const attachments = file ? [{ mediaType: "text/plain", data: message.file }] : undefined;
    this.sent.push(message);
    this.#world.halted = false;
    const call = this.call(to, method, { id: message.id, content: message.text, attachments, ...envelope });
    Object.assign(call, { message, onValue: () => (message.stored = true) });
    return call;
  }

  repeat(message) {
    message.repeated = true;
    this.call(message.to, "send", "again", { id: message.id });
  }

  /** Resets, rewinds or deletes an agent. */
  forget(to, method, ...options) {
    const { ledger, count, mayRewrite } = this.#world;
    const before = this.sent.filter((message) => message.to === to);
    const isUnderWay = (call) => call.to === to && call.method === "delete" && this.isPending(call);
    if (this.calls.some(isUnderWay)) count(`${method} during a delete`);
    for (const message of before) message.forgettable = true;
    mayRewrite(to);
    const call = this.call(to, method, ...options);
    if (method !== "delete") return;
    for (const message of before) message.erasable = true;
    const descendants = ledger.names().filter((name) => name.startsWith(`${to}/`));
    call.onValue = () => {
      for (const message of before) message.erased = true;
      for (const name of descendants) ledger.of(name).erased = true;
      if (descendants.length > 0) count("families deleted");
    };
  }

  /** Reads an agent's outputs from the start, until the runtime closes. */
  follow(to) {
    const feed = this.#world.host.process.client.agent(KIND, to).outputs({ after: 0 });
    const heard = [];
    const read = async () => {
      for await (const news of feed) if (news.seq) heard.push(news);
    };
    Object.assign(this.#track({ to, method: "outputs" }, read()), { heard });
  }

  notice(to, output) {
    if (output.type === "approval") this.prompts.push({ to, callId: output.callId });
    const item = output.type === "outgoing" && output.message;
    if (item && !this.prompts.some((prompt) => prompt.item?.id === item.id) && item.state !== "read")
      this.prompts.push({ to, item });
  }

  /** The first response may have met a fault, so the person gives it once more. */
  remind(prompt) {
    const id = prompt.callId ?? prompt.item.id;
    if (!this.#reminded.has(id)) this.prompts.push(prompt);
    this.#reminded.add(id);
  }

  respond({ to, callId, item }, yes) {
    if (callId && yes) this.approved.set(callId, this.sent.length);
    if (callId) this.call(to, "approve", { callId, approved: yes });
    else if (item.question && yes)
      this.call(to, "answer", { id: item.id, text: item.question.secret ? "<secret>" : "That one." });
    else this.call(to, "mark", { id: item.id });
  }

  isPending = (call) => !call.over && !call.process.dead && call.method !== "outputs";

  #track(about, promise) {
    const call = { ...about, process: this.#world.host.process };
    this.calls.push(call);
    promise.then(
      (value) => {
        if (call.process.dead) return;
        Object.assign(call, { over: true, value }).onValue?.();
        this.#world.count(`${call.method}()`);
      },
      (error) => {
        if (!call.process.dead)
          Object.assign(call, { over: true, error, wasClosing: call.process.isClosing });
      },
    );
    return call;
  }
}
