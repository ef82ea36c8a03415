// A sender or a group that needs a person: who, since when, why, and the commands that mend it.

import { html } from "./dom.js";
import { age, badge, chainName, counted, handle, moment, operationLink, senderLink, text } from "./parts.js";

/** @import { Concern, Remedy, Status } from "../wire.js" */
/** @import { Child } from "./dom.js" */

const copiedMillis = 2000;

/** @type {Record<string, string | undefined>} */
const reasons = {
  insufficient_funds: "Not enough funds",
  fee_ceiling: "Gas costs more than its ceiling",
  signer: "It cannot sign",
  provider: "The provider is failing",
  storage: "The store is failing",
  payer_funds: "The payer is short of funds",
  throttled: "The node turns it away",
  foreign_pending: "Another transaction holds its nonce",
  nonce_gap: "An earlier nonce is unused",
  nonce_unexplained: "A nonce is used, and nothing shows by what",
  paused: "It takes no new payment",
  members: "It can give work to no member",
  held: "Waiting work is refused a nonce",
  lost: "Operations are lost",
  top_up: "Its top-up does not come",
};

/** @type {Record<string, string | undefined>} */
const concernLabels = { held: "Held", lost: "Lost work", top_up: "No top-up" };

/** The command that was copied a moment ago. */
let copied = "";

/** @param {Status} s */
export const needsAttention = (s) => Boolean(s.blocked ?? s.concerns);

/** @param {Concern} concern */
const concernBadge = ({ kind, since }) => badge("warn", (concernLabels[kind] ?? kind) + (since ? ` for ${age(since)}` : ""));

/** @param {Status} s */
export function stateBadge(s) {
  if (!s.blocked && s.concerns) return concernBadge(s.concerns[0]);
  if (!s.blocked) return s.backlog ? badge("good", "Sending") : badge("plain", s.waiting ? "Waiting" : "Idle");
  const paused = s.blocked === "paused";
  return badge(paused ? "warn" : "bad", (paused ? "Paused" : "Blocked") + (s.blocked_since ? ` for ${age(s.blocked_since)}` : ""));
}

/** @param {Remedy} remedy */
export function remedyView({ advice, command, on_host }) {
  // A flag and its value are a box of their own, so that a line ends between flags.
  const words = command.split(/( )(?=--)/).map((word, i) => (i % 2 ? word : html("span", {}, word)));
  return html("div", { class: "remedy" },
    html("p", {}, advice),
    html("div", { class: "command" }, html("code", {}, words), html("button", { class: "copy" }, command === copied ? "Copied" : "Copy")),
    on_host && html("p", { class: "note" }, "Run it on the service's host, as its user and with its environment."));
}

/**
 * @param {Status} s
 * @param {Concern} trouble
 * @param {{tone: string, state: Child, footnote?: Child | Child[]}} look
 */
function card(s, { kind, detail, since, remedies }, { tone, state, footnote }) {
  return html("article", { class: `jam card ${tone}`, "data-key": `${s.chain_id} ${handle(s)} ${kind}`, "data-reason": kind },
    html("div", { class: "why" },
      html("div", { class: "who" }, senderLink(s.chain_id, handle(s)), state),
      html("h3", {}, reasons[kind] ?? "It cannot move", kind === s.blocked && [" ", html("code", {}, kind)]),
      html("p", { class: "detail" }, text(detail)),
      html("div", { class: "note" }, html("p", {}, s.group && "Group · ", chainName(s.chain_id), since && [" · since ", moment(since)]), html("p", {}, footnote))),
    html("div", { class: "remedies" }, remedies.map(remedyView)));
}

/** @param {Status} s */
export function jam(s) {
  if (!s.blocked) return null;
  const queue = s.backlog > 0 ? [`${counted(s.backlog, s.wallet ? "transaction" : "operation")} queued`, s.blocking_id && ", the first is ", s.blocking_id && operationLink(s.chain_id, handle(s), s.blocking_id)] : [];
  const waiting = s.waiting > 0 && `${s.backlog ? " · " : ""}${s.waiting.toLocaleString("en-US")} waiting for a nonce`;
  return card(s, { kind: s.blocked, detail: s.blocked_detail ?? "", since: s.blocked_since, remedies: s.remedies ?? [] },
    { tone: s.blocked === "paused" ? "warn" : "bad", state: stateBadge(s), footnote: [...queue, waiting] });
}

/**
 * Its jam, and then its concerns.
 * @param {Status} s
 */
export const troubles = (s) => [jam(s), ...(s.concerns ?? []).map((concern) => card(s, concern, { tone: "warn", state: concernBadge(concern) }))];

/**
 * Copies the command beside a button. The Clipboard API would not do: it is missing on a page that is served without TLS.
 * @param {Element} button
 * @param {() => void} render
 */
export function copyCommand(button, render) {
  const command = button.previousElementSibling;
  if (!command) return false;
  getSelection()?.selectAllChildren(command);
  if (!document.execCommand("copy")) return false;
  copied = command.textContent ?? "";
  render();
  setTimeout(() => {
    copied = "";
    render();
  }, copiedMillis);
  return true;
}
