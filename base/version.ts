/** Safepoint's own version. It is written here because a bundle has no package.json, and a test keeps the two equal. */
export const VERSION = "0.1.0";
