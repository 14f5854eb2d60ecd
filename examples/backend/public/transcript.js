/** The one way that the page makes elements. `append` takes a string as text, and never as markup. */
export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function render({ role, text, name, status, discarded }) {
  const summary = { tool: `${name}: ${status}`, event: "An event arrived" }[role];
  if (summary) return element("details", role, element("summary", "", summary), text);
  return element("p", discarded ? `${role} discarded` : role, text);
}

/** A chat's messages: first those from `history()`, and then the news from `outputs()`. */
export class Transcript {
  #root;
  #drafts = new Map();
  /** The id of the user's newest message since the page loaded, until it settles. Without one, Stop halts any work. */
  target;

  constructor(root, history) {
    this.#root = root;
    root.replaceChildren();
    this.prepend(history);
  }

  prepend(messages) {
    this.#root.prepend(...messages.map(render));
  }

  hear(news) {
    switch (news.type) {
      case "input":
        return this.#hearInput(news);
      case "text":
        return this.#draft(news.messageId).append(news.text);
      case "message":
      case "reply":
      case "discarded":
        // It moves to the end, where history has it: after any message that arrived while it streamed.
        this.#drafts.get(news.messageId)?.remove();
        this.#drafts.delete(news.messageId);
        return this.#add({ role: "assistant", text: news.text, discarded: news.type === "discarded" });
      case "tool":
        return this.#add({ ...news, role: "tool" });
      case "settled":
        if (news.id === this.target) this.target = undefined;
        return;
      case "error":
        return this.#add({ role: "system", text: news.message });
    }
  }

  #hearInput({ id, event: { content, source, task }, strategy }) {
    if (content === undefined) {
      if (strategy === "cancel") this.#add({ role: "system", text: "Halted." });
      return;
    }
    const role = source.type === "user" && !task ? "user" : "event";
    if (role === "user") this.target = id;
    this.#add({ role, text: typeof content === "string" ? content : JSON.stringify(content) });
  }

  #draft(id) {
    if (!this.#drafts.has(id)) this.#drafts.set(id, this.#root.appendChild(element("p", "assistant draft")));
    return this.#drafts.get(id);
  }

  #add(message) {
    this.#root.append(render(message));
  }
}
