import { Webhook, WebhookVerificationError } from "standardwebhooks";
import { decode } from "./json.js";
import { isWebhookEvent } from "./replies.js";
import type { WebhookEvent } from "./types.js";

/**
 * Returns a delivery's event, or throws WebhookVerificationError unless the secret signed it in the last five minutes.
 * `body` must be as it arrived, not parsed and written again. `headers` are those of fetch or of node:http.
 */
export function verifyWebhook(
  secret: string,
  headers: Headers | Record<string, string | string[] | undefined>,
  body: string | Uint8Array,
): WebhookEvent {
  const fields = headers instanceof Headers ? [...headers] : Object.entries(headers);
  const lines = fields.map(([name, value = ""]): [string, string] => [name, [value].flat().join(" ")]);
  new Webhook(secret).verify(body, Object.fromEntries(lines), { jsonParse: false });
  const event = decode(typeof body === "string" ? body : new TextDecoder().decode(body));
  if (!isWebhookEvent(event)) throw new WebhookVerificationError("the body is not an operation's event");
  return event;
}
