import { z } from "zod";
import type { Tool, ToolContext } from "../../actors/index.ts";
import { importOptional } from "../../base/optional-imports.ts";
import { readOptions } from "../../base/validation.ts";
import { readFile, workspacePath, writeFile } from "../../sandbox/files.ts";
import type { Device, Shell } from "../../sandbox/phone/adb.ts";
import { launchApp } from "../../sandbox/phone/apps.ts";
import { KEYS, type Key, press, swipe, tap, typeSecret, typeText } from "../../sandbox/phone/input.ts";
import { dumpWindow, screenshot } from "../../sandbox/phone/screen.ts";
import { pull, push } from "../../sandbox/phone/transfer.ts";
import { takeTurn } from "../../sandbox/phone/turns.ts";
import type { SandboxLimits, Settings } from "./options.ts";
import { path } from "./path-input.ts";
import { deviceSchema } from "./phone-options.ts";
import type { DefineSandboxTool } from "./sandbox-tool.ts";

/** Runs an action on the calling agent's phone, in its turn. */
type OnPhone = <Result>(context: ToolContext, action: (shell: Shell) => Promise<Result>) => Promise<Result>;

/** A phone that hangs holds up every call behind it, so all but transfers give up sooner than most tools. */
const timeoutMs = 120_000;

const pixel = z.int().min(0).max(100_000);
const point = z.object({ x: pixel, y: pixel });
const gestureMs = z.int().min(1).max(10_000);
const phonePath = z.string().min(1).max(1000).describe("A file's full path, such as /sdcard/Download/a.pdf.");

const readDevice = (given: unknown): Device => readOptions("the sandbox's phone", deviceSchema, given);

export function phoneTools(define: DefineSandboxTool, { phone, limits }: Settings): Tool[] {
  if (phone === undefined) return [];
  if (typeof phone !== "function") readDevice(phone);
  const onPhone: OnPhone = async ({ address, root, metadata, signal }, action) => {
    const given = typeof phone === "function" ? await phone({ address, root, metadata }) : phone;
    if (given === undefined) throw new Error("You have no phone.");
    return takeTurn(readDevice(given), signal, action);
  };
  return [
    ...screenTools(define, onPhone, limits),
    ...inputTools(define, onPhone),
    ...transferTools(define, onPhone, limits),
  ];
}

function screenTools(define: DefineSandboxTool, onPhone: OnPhone, { shownChars }: SandboxLimits): Tool[] {
  const look = define({
    name: "phone_screenshot",
    description: "See the screen of your Android phone.",
    readOnly: true,
    timeoutMs,
    async run(_, context) {
      const { png, width, height } = await onPhone(context, screenshot);
      const text = `The phone's screen follows. It is ${width} pixels wide and ${height} high.`;
      return context.show(text, [{ mediaType: "image/png", data: png }]);
    },
  });

  const tree = define({
    name: "phone_ui_tree",
    description: "List the elements on the phone's screen, each with the (x,y) to tap it at.",
    input: z.object({ offset: z.int().min(0).default(0).describe("The elements to skip.") }),
    readOnly: true,
    timeoutMs,
    async run({ offset }, context) {
      const { describeWindow } = await importOptional(
        "fast-xml-parser",
        import("../../sandbox/phone/ui-tree.ts"),
      );
      const xml = await onPhone(context, dumpWindow);
      return describeWindow(xml, { mask: context.sandbox.mask, offset, chars: shownChars });
    },
  });

  return [look, tree];
}

function inputTools(define: DefineSandboxTool, onPhone: OnPhone): Tool[] {
  const touch = define({
    name: "phone_tap",
    description: "Tap the phone's screen. Pixels count from its top left.",
    input: point.extend({ holdMs: gestureMs.optional().describe("For a long press, such as 800.") }),
    timeoutMs,
    async run({ holdMs, ...at }, context) {
      await onPhone(context, (shell) =>
        holdMs ? swipe(shell, { from: at, to: at, ms: holdMs }) : tap(shell, at),
      );
      return `Tapped (${at.x},${at.y}).`;
    },
  });

  const drag = define({
    name: "phone_swipe",
    description: "Swipe on the phone's screen. To scroll down, swipe up.",
    input: z.object({ from: point, to: point, ms: gestureMs.default(300) }),
    timeoutMs,
    async run(gesture, context) {
      await onPhone(context, (shell) => swipe(shell, gesture));
      return "Swiped.";
    },
  });

  const type = define({
    name: "phone_type",
    description: "Type into the phone's focused field. Give one of text, credential and secret.",
    input: z
      .object({
        text: z.string().min(1).max(2000).optional().describe("ASCII only. A line end presses Enter."),
        credential: z.string().min(1).optional().describe("The name of one of your credentials."),
        secret: z.string().min(1).optional().describe("A reference to a secret answer, from ask_user."),
      })
      .refine((input) => Object.keys(input).length === 1, "give exactly one of text, credential and secret"),
    timeoutMs,
    async run({ text, credential, secret = "" }, context) {
      if (text) {
        await onPhone(context, (shell) => typeText(shell, text));
        return "Typed the text.";
      }
      const value = credential ? context.sandbox.credential(credential) : context.reveal(secret);
      await onPhone(context, (shell) => typeSecret(shell, value));
      return `Typed the ${credential ? `credential ${credential}` : "secret"}.`;
    },
  });

  const key = define({
    name: "phone_key",
    description: "Press a key on the phone.",
    input: z.object({ key: z.enum(Object.keys(KEYS) as Key[]), times: z.int().min(1).max(100).default(1) }),
    timeoutMs,
    async run({ key, times }, context) {
      await onPhone(context, (shell) => press(shell, key, times));
      return `Pressed ${key}${times > 1 ? ` ${times} times` : ""}.`;
    },
  });

  const open = define({
    name: "phone_launch",
    description: "Open an app on the phone. If it has no such app, you are told which it has.",
    input: z.object({ package: z.string().min(1).max(255).describe("Such as com.android.settings.") }),
    timeoutMs,
    async run({ package: name }, context) {
      await onPhone(context, (shell) => launchApp(shell, name));
      return `Opened ${name}.`;
    },
  });

  return [touch, drag, type, key, open];
}

function transferTools(define: DefineSandboxTool, onPhone: OnPhone, limits: SandboxLimits): Tool[] {
  const maxBytes = limits.transferBytes;

  const toPhone = define({
    name: "phone_push",
    description: "Copy a file from your workspace to the phone.",
    input: z.object({ path, phonePath }),
    idempotent: true,
    async run({ path, phonePath }, context) {
      const data = await readFile(context.sandbox, { path, maxBytes, signal: context.signal });
      await onPhone(context, (shell) => push(shell, { path: phonePath, data }));
      return `Copied ${data.length} bytes to the phone's ${phonePath}`;
    },
  });

  const fromPhone = define({
    name: "phone_pull",
    description: "Copy a file from the phone to your workspace.",
    input: z.object({ phonePath, path }),
    idempotent: true,
    async run({ phonePath, path }, context) {
      // A path that is not allowed fails before the transfer.
      workspacePath(path);
      const target = { path, signal: context.signal };
      const data = await onPhone(context, (shell) => pull(shell, { path: phonePath, maxBytes }));
      return `Copied ${data.length} bytes to ${await writeFile(context.sandbox, { ...target, data })}`;
    },
  });

  return [toPhone, fromPhone];
}
