// Preact makes a text node of each value in a template, so data never becomes markup.
import htm from "./htm.js";
import { h } from "./preact.js";
import { useLayoutEffect, useRef, useState } from "./preact-hooks.js";

export { render } from "./preact.js";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./preact-hooks.js";

export const html = htm.bind(h);

export const classes = (...names) => names.filter(Boolean).join(" ");

/** A ref for an element, and that element's size. */
export function useSize() {
  const ref = useRef();
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, size];
}

/** A small label, whose `tone` picks its colour in theme.css. */
export const Tag = ({ tone, children }) =>
  html`<span class="tag" data-tone=${tone ?? children}>${children}</span>`;
