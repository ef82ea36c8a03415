// What tells the dispatcher's replies from whatever else a URL may answer.
import { type ErrorBody, refusalCodes } from "./errors.js";
import { isRecord } from "./json.js";
import type { Estimate, EventPage, Operation, Page, SenderList, Signature, Status, Token, Webhook, WebhookEvent } from "./types.js";

export type Recogniser<Reply> = (reply: unknown) => reply is Reply;

function isListOf(list: unknown, isItem: (item: unknown) => boolean): boolean {
  return Array.isArray(list) && list.every(isItem);
}

export const isOperation = (reply: unknown): reply is Operation =>
  isRecord(reply) && typeof reply.id === "string" && typeof reply.final === "boolean" && typeof reply.verdict === "string";

export const isStatus = (reply: unknown): reply is Status => isRecord(reply) && typeof reply.paused === "boolean";

export const isEstimate = (reply: unknown): reply is Estimate => isRecord(reply) && typeof reply.gas === "number";

export const isSignature = (reply: unknown): reply is Signature =>
  isRecord(reply) && typeof reply.signature === "string" && typeof reply.digest === "string" && typeof reply.id === "string";

export const isToken = (reply: unknown): reply is Token => isRecord(reply) && typeof reply.decimals === "number";

export const isPage = (reply: unknown): reply is Page => isRecord(reply) && isListOf(reply.operations, isOperation);

export const isSenderList = (reply: unknown): reply is SenderList => isRecord(reply) && isListOf(reply.senders, isStatus);

export const isWebhookList = (reply: unknown): reply is { webhooks: Webhook[] } => isRecord(reply) && isListOf(reply.webhooks, isRecord);

export const isWebhookEvent = (reply: unknown): reply is WebhookEvent => isRecord(reply) && isOperation(reply.data);

export const isEventPage = (reply: unknown): reply is EventPage =>
  isRecord(reply) && typeof reply.cursor === "string" && isListOf(reply.events, isOperation);

export function isRefusal(reply: unknown): reply is { error: ErrorBody } {
  if (!isRecord(reply) || !isRecord(reply.error)) return false;
  const { code, message, retryable } = reply.error;
  return refusalCodes.some((known) => known === code) && typeof message === "string" && typeof retryable === "boolean";
}
