// The types of the two messages of VNC that carry input (RFC 6143, 7.5.4 and 7.5.5).
const KEY = 4;
const POINTER = 5;
/** Left, middle and right. The others are the wheel. */
const BUTTONS = 0b111;
/** Time for the desktop to add a key to its layout, and for the browser to hear of it. */
const NEW_KEY_MS = 300;

export const isAscii = (text) => /^[ -~]*$/.test(text);

const keysymOf = (character) => {
  const code = character.codePointAt(0);
  return code < 0x100 ? code : 0x100_0000 + code;
};
const bytesOf = (number, length) =>
  Array.from({ length }, (_, at) => (number >> (8 * (length - 1 - at))) & 255);
const keyMessage = (keysym, down) => Uint8Array.of(KEY, down, 0, 0, ...bytesOf(keysym, 4));
const pointerMessage = ({ x, y }, buttons) =>
  Uint8Array.of(POINTER, buttons, ...bytesOf(x, 2), ...bytesOf(y, 2));

/**
 * Keeps the person's keys, clicks and text in order on one connection. noVNC's messages and ASCII go over the socket.
 * The desktop's keyboard has no other characters, so the server inserts those, and what follows waits for it.
 */
export class Input {
  /** Where the person last clicked or tapped, in the desktop's pixels. */
  lastClick;
  #socket;
  #hooks;
  #queue = Promise.resolve();
  #pointer = { x: 0, y: 0 };
  #buttons = 0;
  #marks = 0;
  /** Input has been sent that the desktop may not have had yet. */
  #inFlight = false;
  /** Text that was not typed. The keys and clicks that wait behind it are dropped: Enter would send a form without it. */
  #failed;

  /**
   * `beforePress()` may type something ahead of a key or a click. `insert({ text, after })` asks the server, and resolves
   * with its answer if there is one. `giveBack(text)` gets what could not be typed.
   */
  constructor(socket, hooks) {
    this.#socket = socket;
    this.#hooks = hooks;
    // noVNC uses its buffer again.
    socket.send = (message) => this.#pass(message.slice());
  }

  type(text) {
    this.#enqueue(async () => {
      const isOpen = this.#socket.readyState === WebSocket.OPEN;
      if (this.#failed === undefined && isOpen && (await this.#type(text))) return;
      if (this.#failed === undefined) this.#enqueue(() => this.#recover());
      this.#failed = (this.#failed ?? "") + text;
    });
  }

  /** Makes a request of the server behind the input so far, and ahead of what follows. */
  inTurn(request) {
    return this.#enqueue(() => this.#ask(request));
  }

  async #ask(request) {
    const answer = await request({ after: this.#mark() });
    if (answer) this.#inFlight = false;
    return answer;
  }

  #enqueue(step) {
    this.#queue = this.#queue.then(step);
    return this.#queue;
  }

  #pass(message) {
    const [type, state] = message;
    const isKey = type === KEY && message.length === 8;
    const isPointer = type === POINTER && message.length === 6;
    const isPress = isKey ? state : isPointer && state & BUTTONS;
    if (isPress) this.#hooks.beforePress();
    this.#enqueue(() => {
      if (isPress && this.#failed !== undefined) return;
      if (isPointer) {
        this.#pointer = { x: (message[2] << 8) + message[3], y: (message[4] << 8) + message[5] };
        this.#buttons = state;
        if (isPress) this.lastClick = this.#pointer;
      }
      this.#inFlight ||= Boolean(isKey || (isPointer && state));
      this.#send(message);
    });
  }

  #send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) WebSocket.prototype.send.call(this.#socket, message);
  }

  async #type(text) {
    if (!isAscii(text)) {
      const answer = await this.#ask((mark) => this.#hooks.insert({ text, ...mark }));
      if (!answer) return false;
      if (answer.inserted) return true;
    }
    for (const character of text) await this.#press(character);
    return true;
  }

  /** Outside a page, as in the address bar, only keys work. To release a key that the layout lacks adds it. */
  async #press(character) {
    const keysym = keysymOf(character);
    if (!isAscii(character)) {
      this.#send(keyMessage(keysym, 0));
      await new Promise((resolve) => setTimeout(resolve, NEW_KEY_MS));
    }
    for (const down of [1, 0]) this.#send(keyMessage(keysym, down));
    this.#inFlight = true;
  }

  /** VNC confirms nothing. So this moves the pointer a little, to a new place each time, for the server to wait for. */
  #mark() {
    if (!this.#inFlight || this.#socket.readyState !== WebSocket.OPEN) return undefined;
    const { x, y } = this.#pointer;
    const step = 1 + (this.#marks++ % 3);
    const mark = { x: x < 3 ? x + step : x - step, y };
    this.#send(pointerMessage(mark, this.#buttons));
    return mark;
  }

  #recover() {
    this.#hooks.giveBack(this.#failed);
    this.#failed = undefined;
  }
}
