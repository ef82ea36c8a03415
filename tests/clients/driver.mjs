// Carries out steps of clients/cases.json with the installed TypeScript client: a line of JSON in, a line out.
import { createInterface } from "node:readline";
import { Dispatcher, OutcomeOpen, Refused, verifyWebhook, WebhookVerificationError } from "dispatcher-client";
import { isInteger, parse, stringify } from "lossless-json";

const [urls, token, chain, from] = process.argv.slice(2);
const amounts = ["value", "amount", "max_fee_per_gas"];

function typed(key, value) {
  if (!value?.isLosslessNumber || !isInteger(value.value)) return value;
  return amounts.includes(key) || !Number.isSafeInteger(Number(value.value)) ? BigInt(value.value) : Number(value.value);
}

async function finals(dispatcher, { count, ...request }) {
  const ids = [];
  for await (const { events, cursor } of dispatcher.events(request)) {
    ids.push(...events.filter((event) => event.final).map((event) => event.id));
    if (ids.length >= count) return { ids, cursor };
  }
}

function call({ verb, on, args, timeout_ms: timeoutMs }) {
  const dispatcher = new Dispatcher({ urls: urls.split(","), token, timeoutMs });
  const sender = dispatcher.sender(Number(chain), on ?? from);
  switch (verb) {
    case "outcome": return sender.outcome(args.id, { signal: AbortSignal.timeout(timeoutMs) });
    case "events": return finals(dispatcher, args);
    case "token": return dispatcher.token(Number(chain), args.address);
    case "verify": return verifyWebhook(args.secret, args.headers, Buffer.from(args.body));
    case "senders": case "webhooks": return dispatcher[verb]();
    case "operations": case "replay": return dispatcher[verb](args);
    case "status": case "pause": case "resume": return sender[verb]();
    case "inexact": return sender.submit({ ...args, value: 1e18 });
    case "sign": return sender.sign(args.data ? { data: Buffer.from(args.data.slice(2), "hex") } : args);
    default: return sender[verb](args);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(stringify({ result: await call(parse(line, typed)) }));
  } catch (error) {
    const { code, retryable, revert, message } = error;
    if (error instanceof Refused) console.log(stringify({ refused: { code, retryable, revert }, message }));
    else if (error instanceof OutcomeOpen) console.log(stringify({ open: true, message }));
    else if (error instanceof WebhookVerificationError || error instanceof TypeError) console.log(stringify({ rejected: true, message }));
    else throw error;
  }
}
