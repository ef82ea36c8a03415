// A blocked or paused sender: who, since when, why, and the commands that mend it.

import { html } from "./dom.js";
import { age, badge, chainName, counted, moment, operationLink, senderLink, text } from "./parts.js";

/** @import { Remedy, Sender } from "../wire.js" */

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
};

/** The command that was copied a moment ago. */
let copied = "";

/** @param {Sender} s */
export function stateBadge(s) {
  if (!s.blocked) return s.backlog ? badge("good", "Sending") : badge("plain", "Idle");
  const paused = s.blocked === "paused";
  return badge(paused ? "warn" : "bad", (paused ? "Paused" : "Blocked") + (s.blocked_since ? ` for ${age(s.blocked_since)}` : ""));
}

/** @param {Remedy} remedy */
function remedyView({ advice, command, on_host }) {
  // A word is a box of its own, so that no line ends inside a flag.
  const words = command.split(/( +)/).map((word, i) => (i % 2 ? word : html("span", {}, word)));
  return html("div", { class: "remedy" },
    html("p", {}, advice),
    html("div", { class: "command" }, html("code", {}, words), html("button", { class: "copy" }, command === copied ? "Copied" : "Copy")),
    on_host && html("p", { class: "note" }, "Run it on the service's host, as its user and with its environment."));
}

/** @param {Sender} s */
export function jam(s) {
  if (!s.blocked) return null;
  const queue = s.backlog > 0 && [` · ${counted(s.backlog, s.wallet ? "transaction" : "operation")} waiting`, s.blocking_id && ", first ", s.blocking_id && operationLink(s.chain_id, s.address, s.blocking_id)];
  return html("article", { class: `jam card ${s.blocked === "paused" ? "warn" : "bad"}`, "data-key": `${s.chain_id} ${s.address}`, "data-reason": s.blocked },
    html("div", { class: "why" },
      html("div", { class: "who" }, senderLink(s.chain_id, s.address), stateBadge(s)),
      html("h3", {}, reasons[s.blocked] ?? "It cannot move", " ", html("code", {}, s.blocked)),
      html("p", { class: "detail" }, text(s.blocked_detail ?? "")),
      html("p", { class: "note" }, chainName(s.chain_id), s.blocked_since && [" · since ", moment(s.blocked_since)], queue)),
    html("div", { class: "remedies" }, s.remedies?.map(remedyView)));
}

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
