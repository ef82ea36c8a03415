// Fields have the API's names. Amounts are bigints of wei or of a token's smallest unit, times are RFC 3339,
// and addresses, hashes and bytes are hex.
import type { LosslessNumber } from "lossless-json";

/** A number that a double would change is a bigint if it is written as an integer, and otherwise a LosslessNumber. */
export type Json = null | boolean | number | bigint | LosslessNumber | string | Json[] | { [key: string]: Json };

/** Once it is paid or never, it stays so. In doubt it is open, which a final operation can be too. */
export type Verdict = "paid" | "never" | "open";

export interface Transfer {
  token: string;
  to: string;
  amount: bigint;
}

export interface Call {
  /** As in "deposit(uint256)". */
  signature: string;
  args?: Json[];
}

export interface Intent {
  /** Leave it out to deploy `data`. */
  to?: string;
  value?: bigint;
  data?: string;
  /** In place of `to` and `data`. */
  transfer?: Transfer;
  /** In place of `data`. */
  call?: Call;
}

/** Delays the reply until the operation has come that far, or the wait has timed out. */
export interface Waiting {
  wait?: "sent" | "included" | "final";
  /** The default is 30 seconds. */
  waitTimeoutMs?: number;
}

export interface SubmitRequest extends Intent, Waiting {
  /** Take it from your own data. The same id and intent always give the same operation. */
  id: string;
  gas?: number;
  max_fee_per_gas?: bigint;
  deadline?: string | Date;
  retry_of?: string;
  speed?: "slow" | "normal" | "fast";
  /** Up to 32 ids. The operation waits without a nonce until they have all succeeded. It is part of the intent. */
  after?: readonly string[];
  /** The default is "final". "included" is quicker, and trusts that no reorg undoes them. */
  after_state?: "included" | "final";
  /** An id that is not yet included, whose nonce this takes. At most one of the two runs. It is part of the intent. */
  replaces?: string;
  metadata?: Json;
}

/** EIP-712, as `eth_signTypedData_v4` takes it. The types may leave out `EIP712Domain`. An integer may be a bigint, and bytes a Uint8Array. */
export interface TypedData {
  types: Readonly<Record<string, readonly { name: string; type: string }[]>>;
  primaryType: string;
  domain: { name?: string; version?: string; chainId: number | bigint | string; verifyingContract?: string; salt?: string | Uint8Array };
  message: object;
}

/** The text of a personal message, or its bytes, or typed data. */
export type SignRequest = { message: string } | { data: string | Uint8Array } | { typed_data: TypedData };

export interface Signature {
  /** r, s and v, with a v of 27 or 28. */
  signature: string;
  digest: string;
  from: string;
  /** That of the operation which records it. */
  id: string;
}

/** What was signed. The signature is not kept. */
export interface Message {
  /** "personal", or the primary type of `typed_data`. */
  type: string;
  digest: string;
  /** The bytes of a personal message. */
  data?: string;
  typed_data?: Json;
  /** A permit has them. */
  grants?: Grant[];
}

/** An amount of a token that a permit lets the spender take. */
export interface Grant {
  token: string;
  spender: string;
  amount: bigint;
}

/** An id, or the hash of any attempt. */
export type Search = { id: string } | { hash: string };

export interface ListRequest {
  state?: string;
  since?: string | Date;
  until?: string | Date;
  limit?: number;
  cursor?: string;
}

export interface EventsRequest {
  /** Without it, events begin with the oldest that is kept. "now" is the end. */
  cursor?: string;
  limit?: number;
}

export interface ReplayRequest {
  since: string | Date;
  caller?: string;
  name?: string;
}

/** One action of a sender or a group, and the body of an event. An `expired` one keeps little but its outcome and its hashes. */
export interface Operation {
  id: string;
  chain_id: number;
  /** A group's operation has it only with a nonce. */
  from?: string;
  /** In lower case. An id is unique within `group ?? from`. */
  group?: string;
  nonce: number | null;
  /** Later versions may add states, so go by `verdict`. */
  state: string;
  final: boolean;
  verdict: Verdict;
  attempts: Attempt[];
  receipt: Receipt | null;
  to?: string | null;
  value?: bigint;
  data?: string;
  gas?: number;
  transfer?: Transfer;
  /** Set in the state "signed", which is final: the operation records a signed message, and is no transaction. */
  message?: Message;
  max_fee_per_gas?: bigint;
  metadata?: Json;
  deadline?: string;
  retry_of?: string;
  speed?: string;
  after?: string[];
  after_state?: string;
  /** Those of `after` that have yet to succeed. */
  waiting_for?: string[];
  replaces?: string;
  replaced_by?: string;
  /** It is final, and one that it replaced, or that replaced it, has paid or may have. Do not pay again. */
  superseded?: boolean;
  cancelling?: string;
  reason?: string;
  displaced_by?: string;
  paid_by?: string;
  expired?: boolean;
  detail?: string;
  /** It rises with every change. */
  revision?: number;
  created_at?: string;
  final_at?: string;
  caller?: string;
  acts?: Act[];
}

export interface Outcome extends Operation {
  verdict: "paid" | "never";
}

export interface Act {
  kind: string;
  caller: string;
  at: string;
  max_fee_per_gas?: bigint;
}

export interface Attempt {
  hash: string;
  kind: string;
  max_fee_per_gas: bigint;
  max_priority_fee_per_gas?: bigint;
  created_at: string;
  transaction_id?: string;
  asked_by?: string;
}

/** An expired operation's has only `hash` and `status`. */
export interface Receipt {
  hash: string;
  status: number;
  block_number?: number;
  block_hash?: string;
  block_time?: string;
  gas_used?: number;
  effective_gas_price?: bigint;
  fee?: bigint;
  contract_address?: string | null;
  logs?: { address: string; topics: string[]; data: string; log_index: number }[];
  logs_truncated?: boolean;
  revert_reason?: string;
  revert_data?: string;
  revert?: Revert;
  transfers?: (Transfer & { from: string })[];
}

export interface Revert {
  name: string;
  args: Json[];
}

export interface Estimate {
  gas: number;
  gas_price: bigint;
  output: string;
}

/** Operations, newest first. The last page has no cursor. */
export interface Page {
  operations: Operation[];
  cursor?: string;
}

/** Events, oldest first, and the cursor that leads past them. */
export interface EventPage {
  events: Operation[];
  cursor: string;
  /** The page was cut short, so even an empty one does not mean that you have caught up. */
  more: boolean;
}

export interface NonceRange {
  first: number;
  last: number;
}

export interface Group {
  senders: string[];
  /** How many of them can take work. */
  usable: number;
  /** Operations that had a nonce, and that their member's store has forgotten. Only a cancel ends them. */
  lost: number;
  /** It is paused because a store may have forgotten ids. */
  in_doubt: boolean;
}

/** The waiting operations that were refused a nonce, with the last refusal. */
export interface Held {
  count: number;
  detail: string;
  since: string;
}

/** A sender's refills. `id` and `amount` are set while one is on its way, and `error` while one that is due does not come. */
export interface TopUp {
  from: string;
  id?: string;
  amount?: bigint;
  error?: string;
  error_since?: string;
}

/** A sender, or with `group` a group, which has a name and no address, nonces or balance. */
export interface Status {
  chain_id: number;
  address?: string;
  name?: string;
  group?: Group;
  kind: string;
  wallet: boolean;
  owner: string;
  chain_nonce: number;
  next_nonce: number;
  balance: bigint | null;
  needed: bigint | null;
  backlog: number;
  first_unresolved_nonce: number | null;
  oldest_pending_seconds: number;
  blocking_id: string | null;
  blocking_hash: string | null;
  /** Operations that have no nonce. They are not in the backlog. */
  waiting: number;
  oldest_waiting_seconds: number;
  held?: Held;
  top_up?: TopUp;
  blocked: string | null;
  blocked_detail: string | null;
  blocked_since?: string;
  /** What a bump, a cancel or a top-up could do to end the block. */
  obstacle?: { id?: string; max_fee_per_gas?: bigint; nonces?: NonceRange; top_up?: bigint };
  paused: boolean;
  outside_nonces: number;
  retention_seconds: number;
  unknown_nonces?: NonceRange;
  pauses?: Act[];
}

export interface SenderList {
  senders: Status[];
  groups?: Status[];
  members?: { name: string; state: string; shards: number[] | null; differs: string[] | null }[];
}

/** What a token says of itself. Any contract can claim any symbol. */
export interface Token {
  address: string;
  symbol: string;
  decimals: number;
}

/** How one endpoint keeps up. */
export interface Webhook {
  caller: string;
  name: string;
  lag_seconds: number;
  retrying: number;
  last_error?: string;
  last_error_at?: string;
  delivered_at?: string;
}

export interface WebhookEvent {
  /** "operation." and the state. */
  type: string;
  timestamp: string;
  data: Operation;
}
