// Preact makes a text node of each value in a template, so data never becomes markup.
/** @import { ComponentChildren } from "preact" */
import htm from "htm";
import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

export { render } from "preact";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

/** @typedef {(event: Event & { target: HTMLInputElement }) => unknown} Handler */

/** @type {(strings: TemplateStringsArray, ...values: (Handler | {} | null | undefined)[]) => ComponentChildren} */
export const html = htm.bind(h);

/** @param {(string | false | undefined)[]} names */
export const classes = (...names) => names.filter(Boolean).join(" ");

/** A ref for an element, and that element's size. */
export function useSize() {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return /** @type {const} */ ([ref, size]);
}

/**
 * A small label, whose `tone` picks its colour in theme.css.
 * @param {{ tone?: string, children: string }} props
 */
export const Tag = ({ tone, children }) =>
  html`<span class="tag" data-tone=${tone ?? children}>${children}</span>`;
