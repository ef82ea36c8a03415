// What the routes under /api answer, as far as the page reads it. Amounts are decimal strings, and times are RFC 3339.

export interface Overview {
  now: string;
  senders: Sender[];
  groups: Group[];
  members: { name: string; state: string; shards: number[]; differs: string[] }[];
  chains: { id: number; name: string; coin: string }[];
  providers: { chain_id: number; name: string; up: boolean }[];
}

/** What senders and groups have in common. */
interface Queue {
  chain_id: number;
  wallet: boolean;
  owner: string;
  backlog: number;
  oldest_pending_seconds: number;
  blocking_id: string | null;
  waiting: number;
  oldest_waiting_seconds: number;
  held?: { count: number; detail: string; since: string };
  blocked: string | null;
  blocked_detail: string | null;
  blocked_since?: string;
  paused: boolean;
  pauses?: Act[];
  remedies?: Remedy[];
  concerns?: Concern[];
}

export interface Sender extends Queue {
  address: string;
  name?: string;
  group?: undefined;
  next_nonce: number;
  balance: string | null;
  needed: string | null;
  first_unresolved_nonce: number | null;
  outside_nonces: number;
  top_up?: { from: string; id?: string; amount?: string; error?: string };
}

export interface Group extends Queue {
  name: string;
  group: { senders: string[]; usable: number; lost: number };
  pause?: Remedy;
}

export type Status = Sender | Group;

export interface Concern {
  kind: string;
  detail: string;
  since?: string;
  remedies: Remedy[];
}

export interface Remedy {
  advice: string;
  command: string;
  on_host?: boolean;
}

export interface Act {
  kind: string;
  caller: string;
  at: string;
  max_fee_per_gas?: string;
}

export interface Transfer {
  token: string;
  to: string;
  amount: string;
}

/** An expired operation has only the fields that are not optional, and some of its hashes. */
export interface Operation {
  id: string;
  chain_id: number;
  /** A group's operation has no sender until it has a nonce. */
  from?: string;
  group?: string;
  nonce: number | null;
  state: string;
  final: boolean;
  verdict: string;
  attempts: { hash: string; kind: string; max_fee_per_gas: string; created_at: string; transaction_id?: string }[];
  receipt: Receipt | null;
  to?: string | null;
  value?: string;
  data?: string;
  transfer?: Transfer;
  message?: Message;
  max_fee_per_gas?: string;
  deadline?: string;
  retry_of?: string;
  speed?: string;
  after?: string[];
  after_state?: string;
  waiting_for?: string[];
  replaces?: string;
  replaced_by?: string;
  superseded?: boolean;
  cancelling?: string;
  reason?: string;
  displaced_by?: string;
  paid_by?: string;
  expired?: boolean;
  detail?: string;
  created_at?: string;
  final_at?: string;
  caller?: string;
  acts?: Act[];
}

export interface Message {
  type: string;
  digest: string;
  grants?: { token: string; spender: string; amount: string }[];
}

export interface Receipt {
  hash: string;
  status: number;
  block_number?: number;
  block_time?: string;
  fee?: string;
  contract_address?: string | null;
  logs_truncated?: boolean;
  transfers?: (Transfer & { from: string })[];
}

export interface ShownOperation {
  operation: Operation;
  metadata?: string;
  revert?: string;
  /** The text or the typed data of a signed message. */
  signed?: string;
  cancel?: Remedy;
}

export interface OperationList {
  operations: ShownOperation[];
  more: boolean;
}

export interface Webhook {
  caller: string;
  name: string;
  lag_seconds: number;
  retrying: number;
  last_error?: string;
  last_error_at?: string;
  delivered_at?: string;
}

export interface Routes {
  status: Overview;
  webhooks: { webhooks: Webhook[] };
  sender: Status;
  waiting: OperationList;
  recent: OperationList;
  failed: OperationList;
  operation: ShownOperation;
  search: OperationList;
  token: { address: string; symbol: string; decimals: number };
}
