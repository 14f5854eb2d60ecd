export { callChart } from "../../machines/call/chart.ts";
export type { LineEvent } from "../../machines/call/line-event.ts";
export type { CallOutcome, CallRef, Carrier, CarrierLink, Line } from "./carrier.ts";
export type { PhoneOptions } from "./options.ts";
export { createPhone, type Phone } from "./phone.ts";
export type { TwilioCarrierOptions } from "./twilio/options.ts";
export { type TwilioCarrier, twilioCarrier } from "./twilio/twilio-carrier.ts";
