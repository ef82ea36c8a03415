// One sender: its money, its queue, and its latest operations.

import { coins } from "./amounts.js";
import { html } from "./dom.js";
import { feed } from "./feeds.js";
import { jam, stateBadge } from "./jam.js";
import { operationTable } from "./operation.js";
import { chainName, counted, duration, empty, facts, hex, live, moment, note, section, text } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Overview, Sender } from "../wire.js" */

/**
 * @param {string} name
 * @param {Child} value
 * @param {Child} [remark]
 */
const figure = (name, value, remark) => html("div", { class: "figure card" }, html("dt", {}, name), html("dd", {}, value, remark));

/** @param {Sender} s */
function figures(s) {
  const lack = s.balance !== null && s.needed !== null ? BigInt(s.needed) - BigInt(s.balance) : 0n;
  return html("dl", { class: "figures" },
    !s.wallet && figure("Balance", s.balance === null ? "Not read yet" : coins(s.chain_id, s.balance)),
    s.needed !== null && figure("Its queue needs", coins(s.chain_id, s.needed), lack > 0n && html("div", { class: "note bad" }, "Short by ", coins(s.chain_id, `${lack}`))),
    figure("Queue", s.backlog ? `${s.backlog.toLocaleString("en-US")} waiting` : "Empty",
      s.backlog > 0 && note(`The oldest for ${duration(s.oldest_pending_seconds)}, at nonce ${s.first_unresolved_nonce}`)));
}

/**
 * @param {"recent" | "failed"} route
 * @param {Sender} s
 * @param {string} none
 */
function operations(route, s, none) {
  return live(feed(route, { chain: `${s.chain_id}`, sender: s.address }), (list) => [
    list.operations.length ? operationTable(list.operations, "To") : empty(none),
    list.more && note("These are the newest. Search for an older one by its id or hash."),
  ]);
}

/**
 * @param {Overview} status
 * @param {string} chain
 * @param {string} sender An address or a name.
 */
export function senderView(status, chain, sender) {
  return live(feed("sender", { chain, sender }), (own) => {
    // The overview's status is the fresher, and has the remedies. It lacks the pauses, and wallets that are idle.
    const s = status.senders.find((other) => other.chain_id === own.chain_id && other.address === own.address) ?? own;
    const act = own.pauses?.at(-1);
    return [
      html("div", { class: "title" }, html("h1", {}, s.name ? text(s.name) : hex(s.address)), !s.blocked && stateBadge(s), note(`${s.wallet ? "Wallet" : "Sender"} · ${chainName(s.chain_id)}`)),
      jam(s),
      figures(s),
      !s.wallet && section("Failed or cancelled", operations("failed", s, "None, among the operations that are kept whole.")),
      !s.wallet && section("Recent operations", operations("recent", s, "None are kept.")),
      section("Details", facts([
        ["Address", hex(s.address)],
        ["Next nonce", `${s.next_nonce}`],
        ["Run by member", s.owner],
        ["Key used elsewhere", s.outside_nonces > 0 && `Another user of the key has taken ${counted(s.outside_nonces, "nonce")}.`],
        [act?.kind === "pause" ? "Last paused" : "Last resumed", act && [`By ${act.caller}, at `, moment(act.at)]],
      ])),
    ];
  });
}
