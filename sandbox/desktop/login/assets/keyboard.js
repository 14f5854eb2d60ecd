import { isAscii } from "./input.js";

/** What a browser reports for a key that an input method has taken. */
const IME_KEY_CODE = 229;

/** Whether the key is left to this browser, which makes text of it. */
function makesText(event) {
  const { key, keyCode, isComposing, ctrlKey, altKey, metaKey } = event;
  if (isComposing || keyCode === IME_KEY_CODE || /^(Dead|Process|Compose|Unidentified)$/.test(key))
    return true;
  // Windows reports AltGr as Ctrl and Alt.
  const isShortcut = metaKey || (ctrlKey && !altKey);
  return !isShortcut && !isAscii(key);
}

/**
 * noVNC's canvas gets nothing from dead keys or an input method. So `field`, which is out of sight, takes the focus in
 * its place. Its text goes to `type`, and other keys go on to noVNC.
 */
export function captureKeyboard({ screen, field, type }) {
  screen.addEventListener("focusin", () => field.focus({ preventScroll: true }));
  screen.addEventListener("pointerdown", ({ pointerType, clientX, clientY }) => {
    // A tap must not bring up a phone's keyboard, and an input method shows its choices by the field.
    field.inputMode = pointerType === "touch" ? "none" : "text";
    Object.assign(field.style, { left: `${clientX}px`, top: `${clientY}px` });
  });

  function forward(event) {
    // Each character comes in its own case, which the desktop's Caps Lock would turn round.
    if (event.key === "CapsLock" || (event.type === "keydown" && makesText(event))) return;
    event.preventDefault();
    screen.querySelector("canvas")?.dispatchEvent(new KeyboardEvent(event.type, event));
  }
  field.addEventListener("keydown", forward);
  field.addEventListener("keyup", forward);

  function commit({ isComposing }) {
    if (isComposing) return;
    type(field.value);
    field.value = "";
  }
  field.addEventListener("input", commit);
  field.addEventListener("compositionend", commit);
}
