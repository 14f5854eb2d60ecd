export const instructions = "Old.";
