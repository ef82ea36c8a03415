/** The client of the dispatcher's HTTP API. No repeat of a request pays twice, so it repeats until it has an answer. */
export { LosslessNumber } from "lossless-json";
export { WebhookVerificationError } from "standardwebhooks";
export { Dispatcher, Sender } from "./client.js";
export { OutcomeOpen, Refused, type RefusalCode } from "./errors.js";
export type { Options, CallOptions } from "./transport.js";
export type * from "./types.js";
export { verifyWebhook } from "./webhook.js";
