import { createHash } from "node:crypto";
import { PLAIN_NAME } from "../../base/address.ts";

/** Every tool of Safepoint's. A server that took one of these names would break an agent's turns, or stand in for the tool. */
const BUILT_IN = new Set([
  ...["list_tasks", "wait_tasks", "cancel_task", "hand_back", "spawn_agent", "message_agent"],
  ...["connect_channel", "disconnect_channel"],
  "unavailable_tools",
  ...["set_timer", "list_timers", "cancel_timer"],
  ...["reply_to_user", "send_card", "send_notification", "ask_user"],
  ...["read_file", "write_file", "edit_file", "save_attachment", "send_file", "run_shell", "monitor_shell"],
  ...["take_screenshot", "read_page", "open_url", "click", "type_text", "press_key", "scroll"],
  ...["upload_file", "request_login", "phone_screenshot", "phone_ui_tree", "phone_tap", "phone_swipe"],
  ...["phone_type", "phone_key", "phone_launch", "phone_push", "phone_pull"],
  "initiate_phone_call",
]);

/**
 * The name that the model sees. One that had to change ends in a hash of the original, so that it is unique
 * and yet does not depend on which other tools the server has.
 */
export function legalName(prefix: string, name: string): string {
  const whole = prefix + name;
  if (PLAIN_NAME.test(whole) && !BUILT_IN.has(whole)) return whole;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 6);
  return `${whole.replace(/[^\w-]+/g, "_").slice(0, 57)}_${hash}`;
}
