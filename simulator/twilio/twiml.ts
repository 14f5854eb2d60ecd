export interface Element {
  name: string;
  attributes: Record<string, string>;
  children: Element[];
  text: string;
}

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

const decode = (text: string): string =>
  text.replace(/&(?:(\w+);)?/g, (_, name = "") => {
    if (!Object.hasOwn(ENTITIES, name)) throw new Error("The TwiML has an & that is not escaped.");
    return String(ENTITIES[name]);
  });

/** The verbs of a TwiML document. It throws unless the document is well formed. */
export function parseTwiml(document: string): Element[] {
  const source = document.replace(/^<\?xml[^>]*>/, "");
  const token = /<\/(\w+)>|<(\w+)((?:\s+\w+="[^"<]*")*)\s*(\/?)>|([^<]+)|</g;
  const root: Element = { name: "", attributes: {}, children: [], text: "" };
  const open = [root];
  for (const [, closing, name, written = "", isEmpty, text] of source.matchAll(token)) {
    const parent = open.at(-1) ?? root;
    if (text) parent.text += decode(text);
    else if (name) {
      const pairs = [...written.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, value = ""]) => [
        key,
        decode(value),
      ]);
      const element: Element = { name, attributes: Object.fromEntries(pairs), children: [], text: "" };
      if (Object.keys(element.attributes).length < pairs.length)
        throw new Error(`<${name}> repeats an attribute.`);
      parent.children.push(element);
      if (!isEmpty) open.push(element);
    } else if (open.pop()?.name !== closing) throw new Error("The TwiML is not well formed.");
  }
  const [response, ...others] = root.children;
  if (open.length > 1 || others.length > 0 || response?.name !== "Response") {
    throw new Error("The TwiML is not one <Response>.");
  }
  return response.children;
}
