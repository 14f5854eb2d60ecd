export { timerTools } from "./timer-tools.ts";
export { type TimerData, timers } from "./timers.ts";
