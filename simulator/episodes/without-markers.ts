import { textEditor } from "./observation.ts";

const MARKERS = /^\[Unprocessed Event \d+\/\d+\] |\n\n\[End of Events\] .*/gm;

/**
 * A request whose batches have no numbers on their events and no closing line. Each event keeps its source and its
 * quotation, without which it could not be understood.
 */
export const withoutMarkers = textEditor((text) => text.replace(MARKERS, ""));
