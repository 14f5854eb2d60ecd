/** Anything taller is not one line of a form, but a frame, say. */
const LINE_PIXELS = 100;
const MARGIN_PIXELS = 16;

const holds = ({ x, y, width, height }, point) =>
  point && point.x >= x && point.x <= x + width && point.y >= y && point.y <= y + height;

/** The point for the middle of a view of this width. A field that does not fit shows its start, where the text is. */
function centreOf({ field, lastClick }, viewWidth) {
  if (!field) return lastClick;
  const { x, y, width, height } = field;
  if (height <= LINE_PIXELS)
    return { x: x + Math.min(width / 2, viewWidth / 2 - MARGIN_PIXELS), y: y + height / 2 };
  return holds(field, lastClick) ? lastClick : { x: x + width / 2, y: y + height / 2 };
}

/** Moves a zoomed view to the focused `field`, or else to the last click, or else to the middle. */
export function panTo(screen, places) {
  // noVNC has no public way to move its view.
  const display = screen._display;
  const { w: width, h: height } = display._viewportLoc;
  const { x, y } = centreOf(places, width) ?? { x: display.width / 2, y: display.height / 2 };
  display.viewportChangePos(x - display.absX(width / 2), y - display.absY(height / 2));
}
