// One sender: its money, its queue, and its latest operations.

import { coins } from "./amounts.js";
import { html } from "./dom.js";
import { needsAttention, stateBadge, troubles } from "./jam.js";
import { chainName, counted, facts, hex, link, note, section, senderLink, statusOf, text } from "./parts.js";
import { figure, lastPause, operationLists, queueFigures } from "./queue.js";

/** @import { Overview, Sender } from "../wire.js" */

/** @param {Sender} s */
function topUp({ chain_id, top_up }) {
  if (!top_up?.id || !top_up.amount) return null;
  const operation = statusOf(chain_id, top_up.from) && link({ chain: `${chain_id}`, sender: top_up.from, id: top_up.id }, "The funder's operation");
  return figure("Top-up on its way", coins(chain_id, top_up.amount), note("Shown until it is final. ", operation));
}

/** @param {Sender} s */
function figures(s) {
  const lack = s.balance !== null && s.needed !== null ? BigInt(s.needed) - BigInt(s.balance) : 0n;
  return html("dl", { class: "figures" },
    !s.wallet && figure("Balance", s.balance === null ? "Not read yet" : coins(s.chain_id, s.balance)),
    s.needed !== null && figure("Its queue needs", coins(s.chain_id, s.needed), lack > 0n && html("div", { class: "note bad" }, "Short by ", coins(s.chain_id, `${lack}`))),
    queueFigures(s),
    topUp(s));
}

/**
 * @param {Overview} status
 * @param {Sender} own
 */
export function senderView(status, own) {
  // The overview's status is the fresher, and has the remedies. It lacks the pauses, and wallets that are idle.
  const s = status.senders.find((other) => other.chain_id === own.chain_id && other.address === own.address) ?? own;
  const groups = status.groups.filter((g) => g.chain_id === s.chain_id && g.group.senders.includes(s.address));
  return [
    html("div", { class: "title" }, html("h1", {}, s.name ? text(s.name) : hex(s.address)), !needsAttention(s) && stateBadge(s), note(`${s.wallet ? "Wallet" : "Sender"} · ${chainName(s.chain_id)}`)),
    ...troubles(s),
    figures(s),
    ...(s.wallet ? [] : operationLists(s)),
    section("Details", facts([
      ["Address", hex(s.address)],
      ["Member of", groups.length > 0 && groups.map((g) => html("div", {}, senderLink(g.chain_id, g.name)))],
      ["Topped up from", s.top_up && senderLink(s.chain_id, s.top_up.from)],
      ["Next nonce", `${s.next_nonce}`],
      ["Run by cluster member", s.owner],
      ["Key used elsewhere", s.outside_nonces > 0 && `Another user of the key has taken ${counted(s.outside_nonces, "nonce")}.`],
      lastPause(own),
    ])),
  ];
}
