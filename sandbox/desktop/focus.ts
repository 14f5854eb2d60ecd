import { z } from "zod";

/** A part of the screen, in its pixels. */
export const areaSchema = z.object({ x: z.number(), y: z.number(), width: z.number(), height: z.number() });
export type Area = z.infer<typeof areaSchema>;

/** An expression for a page: the `Area` of its focused element. For one in another site's frame, that of the frame. */
export const FOCUSED_AREA = `(() => {
  let [element, left, top] = [document.activeElement, 0, 0];
  if (!document.hasFocus() || element === document.body) return;
  for (;;) {
    const { shadowRoot, contentDocument, clientLeft, clientTop } = element;
    const inner = (shadowRoot ?? contentDocument)?.activeElement;
    const { x, y, width, height } = element.getBoundingClientRect();
    if (!inner || inner === contentDocument?.body) {
      const zoom = devicePixelRatio;
      // The browser's own bars are all above the page.
      const bars = outerHeight - innerHeight * zoom;
      return { x: screenX + (left + x) * zoom, y: screenY + bars + (top + y) * zoom, width: width * zoom, height: height * zoom };
    }
    if (contentDocument) [left, top] = [left + x + clientLeft, top + y + clientTop];
    element = inner;
  }
})()`;
