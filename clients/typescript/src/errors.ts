import type { Operation, Revert } from "./types.js";

/** The codes that are known to mean that nothing was stored. */
export const refusalCodes = [
  "invalid_request", "intent_mismatch", "would_revert", "insufficient_funds", "policy_denied", "unknown_sender",
  "unauthorized", "not_found", "conflict", "paused", "backlog_full",
] as const;

export type RefusalCode = (typeof refusalCodes)[number];

export interface ErrorBody {
  code: RefusalCode;
  message: string;
  retryable: boolean;
  revert_data?: string;
  revert?: Revert;
}

/** The dispatcher turned the call down, and no try of it stored anything. An earlier call with the same id may have. */
export class Refused extends Error {
  override readonly name = "Refused";
  readonly code: RefusalCode;
  /** Whether the same request may succeed later. */
  readonly retryable: boolean;
  readonly revert_data?: string;
  readonly revert?: Revert;

  constructor(body: ErrorBody) {
    super(`${body.code}: ${body.message}`);
    this.code = body.code;
    this.retryable = body.retryable;
    this.revert_data = body.revert_data;
    this.revert = body.revert;
  }
}

/** The call may have been carried out. Repeat it with the same id and sender, and never under another id. */
export class OutcomeOpen extends Error {
  override readonly name = "OutcomeOpen";
  /** The operation as `outcome` last saw it. If it is final, waiting will not help: look on the chain. */
  readonly operation?: Operation;

  constructor(reason: string, details: { cause?: unknown; operation?: Operation } = {}) {
    super(`the outcome is open: ${reason}`, details);
    this.operation = details.operation;
  }
}
