/**
 * What the server does with a legal steer.
 *
 * - `apply`: ends the response where it is, and starts the successor.
 * - `finish`: lets the response end by itself first. If it then awaits a call's output, the steer is left pending.
 * - `refuse`: answers `steering_not_supported`.
 * - `fail`: accepts it, ends the response, and answers `successor_creation_failed`.
 * - `pending`: accepts it, ends the response, and says that it waits for other input.
 * - `ignore`: answers nothing.
 * - `cut`: accepts it, and cuts the connection.
 */
export type SteerOutcome = "apply" | "finish" | "refuse" | "fail" | "pending" | "ignore" | "cut";
