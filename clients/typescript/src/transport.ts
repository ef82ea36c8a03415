import { OutcomeOpen, Refused } from "./errors.js";
import { decode, encode } from "./json.js";
import { isRefusal, type Recogniser } from "./replies.js";

export interface Options {
  /** The dispatcher's URL, or those of a cluster's members. They must share one store, or a repeat would pay again. */
  urls: string | readonly string[];
  token: string;
  /** For how long a request is repeated, beside its wait. The default is a minute. */
  timeoutMs?: number;
}

export interface CallOptions {
  /** Ends the call early, with OutcomeOpen. */
  signal?: AbortSignal;
}

export interface Request<Reply> extends CallOptions {
  path: string;
  query?: object;
  /** A request with a body is a POST. */
  body?: object;
  /** Whether it can change what is stored. */
  writes?: boolean;
  waitMs?: number;
  recognise: Recogniser<Reply>;
}

/** Longer than the dispatcher takes to give up on a request itself. */
const tryTimeoutMs = 15_000;
const firstPauseMs = 50;
const longestPauseMs = 1000;
const quotedLength = 300;

/**
 * Repeats a request, byte for byte, from one URL to the next until the dispatcher answers it.
 * Its law: Refused is thrown only if no try can have stored anything. Whatever it does not recognise may have.
 */
export class Transport {
  readonly #urls: string[];
  readonly #authorization: string;
  readonly #timeoutMs: number;
  /** The URL to try first, which stays until it fails. */
  #current = 0;

  constructor({ urls, token, timeoutMs = 60_000 }: Options) {
    this.#urls = [urls].flat().map((url) => url.replace(/\/+$/, ""));
    if (this.#urls.length === 0 || !this.#urls.every((url) => /^https?:\/\/[^@?#\s,]+$/.test(url) && URL.canParse(url))) {
      throw new TypeError('urls: give one or more such as "http://127.0.0.1:8545", with no user or query');
    }
    // The error of fetch would quote the token.
    if (typeof token !== "string" || !/^[ -~]+$/.test(token.trim())) throw new TypeError("token: give one line of ASCII");
    this.#authorization = `Bearer ${token.trim()}`;
    this.#timeoutMs = timeoutMs;
  }

  async request<Reply>(request: Request<Reply>): Promise<Reply> {
    const target = request.path + queryOf(request.query ?? {});
    const body = request.body && encode(request.body);
    const waitMs = request.waitMs ?? 0;
    const end = performance.now() + this.#timeoutMs + waitMs;
    let unsure = false;
    let failure: unknown;
    for (let pauseMs = firstPauseMs; performance.now() < end && !request.signal?.aborted; pauseMs = Math.min(2 * pauseMs, longestPauseMs)) {
      const index = this.#current;
      const limitMs = Math.ceil(Math.min(tryTimeoutMs + waitMs, end - performance.now()));
      try {
        return await this.#try(this.#urls[index] + target, body, limitMs, request);
      } catch (error) {
        if (error instanceof Refused) throw unsure ? afterUnsureTry(error) : error;
        unsure ||= request.writes === true && !neverConnected(error);
        failure = error;
      }
      this.#current = (index + 1) % this.#urls.length;
      await pause(pauseMs);
    }
    const cause: unknown = request.signal?.aborted ? request.signal.reason : failure;
    throw new OutcomeOpen(describe(cause), { cause });
  }

  async #try<Reply>(url: string, body: string | undefined, limitMs: number, { recognise, signal }: Request<Reply>): Promise<Reply> {
    const ended = new AbortController();
    const abort = (): void => { ended.abort(new Error("no answer in time")); };
    const timer = setTimeout(abort, limitMs);
    signal?.addEventListener("abort", abort);
    try {
      const response = await fetch(url, {
        method: body === undefined ? "GET" : "POST",
        headers: { Authorization: this.#authorization, "Content-Type": "application/json" },
        body,
        redirect: "manual",
        signal: ended.signal,
      });
      return judge(response.status, await response.text(), recognise);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }
}

function judge<Reply>(status: number, text: string, recognise: Recogniser<Reply>): Reply {
  let reply: unknown;
  try {
    reply = decode(text);
  } catch {
    // It is reported below, with its status.
  }
  if ((status === 200 || status === 201) && recognise(reply)) return reply;
  if (status >= 400 && status < 500 && isRefusal(reply)) throw new Refused(reply.error);
  throw new Error(`HTTP ${String(status)}: ${text.slice(0, quotedLength)}`);
}

/** An id keeps its intent for good, so a mismatch speaks for the earlier tries too. No other refusal does. */
function afterUnsureTry(refusal: Refused): Error {
  if (refusal.code === "intent_mismatch") return refusal;
  return new OutcomeOpen(`an earlier try may have been carried out, and the last got ${refusal.message}`, { cause: refusal });
}

function neverConnected(error: unknown): boolean {
  const code = error instanceof Error && error.cause instanceof Error && "code" in error.cause ? error.cause.code : undefined;
  return code === "ECONNREFUSED" || code === "ENOTFOUND" || code === "EAI_AGAIN" || code === "UND_ERR_CONNECT_TIMEOUT";
}

function describe(error: unknown): string {
  if (!(error instanceof Error)) return "the call was ended";
  return error.cause instanceof Error ? `${error.message}: ${error.cause.message}` : error.message;
}

function queryOf(fields: object): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    if (value !== undefined && value !== null) query.set(name, value instanceof Date ? value.toISOString() : String(value));
  }
  return query.size > 0 ? `?${query.toString()}` : "";
}

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
