import { OutcomeOpen, Refused } from "./errors.js";
import { isEstimate, isEventPage, isOperation, isPage, isSenderList, isSignature, isStatus, isToken, isWebhookList } from "./replies.js";
import { type CallOptions, type Options, pause, Transport } from "./transport.js";
import type {
  Estimate, EventPage, EventsRequest, Intent, ListRequest, Operation, Outcome, Page, ReplayRequest, Search, SenderList, Signature,
  SignRequest, Status, SubmitRequest, Token, Waiting, Webhook,
} from "./types.js";

const defaultWaitMs = 30_000;
/** Keeps a loop from spinning when waits end early, as they do while a member stops. */
const pollPauseMs = 100;

const segment = encodeURIComponent;

function duration(ms: number | undefined): string | undefined {
  return ms === undefined ? undefined : `${String(ms)}ms`;
}

/** Returns the request's fields as the API has them, and how long its reply may be held back. */
function withWait({ waitTimeoutMs, ...fields }: Waiting): [fields: object, waitMs: number] {
  return [{ wait_timeout: duration(waitTimeoutMs), ...fields }, fields.wait ? (waitTimeoutMs ?? defaultWaitMs) : 0];
}

function isOutcome(operation: Operation): operation is Outcome {
  return operation.verdict === "paid" || operation.verdict === "never";
}

/** A dispatcher or a cluster, as one caller sees it. A call that fails throws Refused or OutcomeOpen, or TypeError for what it cannot send. */
export class Dispatcher {
  readonly #transport: Transport;

  constructor(options: Options) {
    this.#transport = new Transport(options);
  }

  /** `from` is an address, or the name of a sender or a group in the dispatcher's configuration. */
  sender(chainId: number, from: string): Sender {
    return new Sender(this.#transport, `/v1/chains/${segment(chainId)}/senders/${segment(from)}`);
  }

  /** The caller's senders, oldest backlog first, its groups, and the cluster's members. */
  senders(options?: CallOptions): Promise<SenderList> {
    return this.#transport.request({ path: "/v1/senders", recognise: isSenderList, ...options });
  }

  /** Looks among all the caller's senders and groups. Each has its own ids, so there can be several. */
  async operations(search: Search, options?: CallOptions): Promise<Operation[]> {
    return (await this.#transport.request({ path: "/v1/operations", query: search, recognise: isPage, ...options })).operations;
  }

  token(chainId: number, address: string, options?: CallOptions): Promise<Token> {
    return this.#transport.request({ path: `/v1/chains/${segment(chainId)}/tokens/${segment(address)}`, recognise: isToken, ...options });
  }

  async webhooks(options?: CallOptions): Promise<Webhook[]> {
    return (await this.#transport.request({ path: "/v1/webhooks", recognise: isWebhookList, ...options })).webhooks;
  }

  /** Has events delivered again, and returns the endpoints that will get them. */
  async replay(body: ReplayRequest, options?: CallOptions): Promise<Webhook[]> {
    return (await this.#transport.request({ path: "/v1/webhooks/replay", body, writes: true, recognise: isWebhookList, ...options })).webhooks;
  }

  /** One page, which may be empty. With `waitTimeoutMs` it waits that long for the first event. */
  eventPage({ waitTimeoutMs, ...fields }: EventsRequest & { waitTimeoutMs?: number } = {}, options?: CallOptions): Promise<EventPage> {
    const query = { ...fields, wait_timeout: duration(waitTimeoutMs) };
    return this.#transport.request({ path: "/v1/events", query, waitMs: waitTimeoutMs, recognise: isEventPage, ...options });
  }

  /** Yields each page that moves the cursor, without end. Store its cursor in one transaction with what its events change. */
  async *events({ cursor, limit }: EventsRequest = {}, options?: CallOptions): AsyncGenerator<EventPage, never> {
    // The first request does not wait, because a repeat of "now" would skip what happened during the wait.
    for (let waitTimeoutMs: number | undefined; ; waitTimeoutMs = defaultWaitMs) {
      const page = await this.eventPage({ cursor, limit, waitTimeoutMs }, options);
      const moved = page.cursor !== cursor;
      cursor = page.cursor;
      if (moved) yield page;
      else await pause(pollPauseMs);
    }
  }
}

/** One address, or one group, on one chain. Get it from `Dispatcher.sender`. */
export class Sender {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
  }

  /** Makes an operation, or returns the one that has the id. Once it has returned, the operation is stored. */
  submit(request: SubmitRequest, options?: CallOptions): Promise<Operation> {
    const [body, waitMs] = withWait(request);
    return this.#transport.request({ path: `${this.#path}/operations`, body, waitMs, writes: true, recognise: isOperation, ...options });
  }

  get(request: Search & Waiting, options?: CallOptions): Promise<Operation> {
    const [query, waitMs] = withWait(request);
    return this.#transport.request({ path: `${this.#path}/operation`, query, waitMs, recognise: isOperation, ...options });
  }

  /** Waits until the verdict is paid or never, however long that takes. It never throws Refused: a read that fails proves nothing. */
  async outcome(id: string, options?: CallOptions): Promise<Outcome> {
    let operation: Operation | undefined;
    do {
      if (operation) await pause(pollPauseMs);
      try {
        operation = await this.get(operation ? { id, wait: "final" } : { id }, options);
      } catch (cause) {
        throw new OutcomeOpen(`reading ${JSON.stringify(id)}: ${String(cause)}`, { cause, operation });
      }
      if (isOutcome(operation)) return operation;
    } while (!operation.final);
    throw new OutcomeOpen(`${JSON.stringify(id)} is ${operation.state}, and may have paid: look on the chain`, { operation });
  }

  /** Runs a call from the sender without sending it. */
  estimate(body: Intent, options?: CallOptions): Promise<Estimate> {
    return this.#transport.request({ path: `${this.#path}/estimate`, body, recognise: isEstimate, ...options });
  }

  /** Signs a message that a policy names. A repeat is recorded, and charged to budgets, only once. */
  sign(body: SignRequest, options?: CallOptions): Promise<Signature> {
    return this.#transport.request({ path: `${this.#path}/sign`, body, writes: true, recognise: isSignature, ...options });
  }

  list(query: ListRequest = {}, options?: CallOptions): Promise<Page> {
    return this.#transport.request({ path: `${this.#path}/operations`, query, recognise: isPage, ...options });
  }

  status(options?: CallOptions): Promise<Status> {
    return this.#transport.request({ path: this.#path, recognise: isStatus, ...options });
  }

  /** Ends an operation, or fills a bare nonce. What is already out may still win, so only `outcome` says whether it ran. */
  cancel(body: { id: string } | { nonce: number }, options?: CallOptions): Promise<Operation> {
    return this.#act("cancel", body, "nonce" in body ? `dispatcher/fill-${String(body.nonce)}` : body.id, options);
  }

  /** Raises an operation's fees now. If the reply is lost, the repeat may raise them once more, under the same ceiling. */
  bump(body: { id: string; max_fee_per_gas?: bigint }, options?: CallOptions): Promise<Operation> {
    return this.#act("bump", body, body.id, options);
  }

  /** Stops signing and rebroadcast, and refuses new ids. What is already out may still be mined. */
  pause(options?: CallOptions): Promise<Status> {
    return this.#transport.request({ path: `${this.#path}/pause`, body: {}, writes: true, recognise: isStatus, ...options });
  }

  resume(options?: CallOptions): Promise<Status> {
    return this.#transport.request({ path: `${this.#path}/resume`, body: {}, writes: true, recognise: isStatus, ...options });
  }

  async #act(verb: string, body: object, id: string, options?: CallOptions): Promise<Operation> {
    try {
      return await this.#transport.request({ path: `${this.#path}/${verb}`, body, writes: true, recognise: isOperation, ...options });
    } catch (error) {
      if (!(error instanceof OutcomeOpen && error.cause instanceof Refused && error.cause.code === "conflict")) throw error;
      // The conflict may be with what an earlier try did.
      return this.get({ id }, options).catch(() => Promise.reject(error));
    }
  }
}
