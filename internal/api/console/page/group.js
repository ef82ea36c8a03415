// One group: its members, the work that it has, and how to pause it.

import { html } from "./dom.js";
import { needsAttention, remedyView, stateBadge, troubles } from "./jam.js";
import { senderTable } from "./overview.js";
import { chainName, facts, hex, note, section, table, text } from "./parts.js";
import { figure, lastPause, operationLists, queueFigures } from "./queue.js";

/** @import { Group, Overview } from "../wire.js" */

/**
 * @param {Overview} status
 * @param {Group} g
 */
function members(status, g) {
  const seen = status.senders.filter((s) => s.chain_id === g.chain_id && g.group.senders.includes(s.address));
  const unseen = g.group.senders.filter((address) => !seen.some((s) => s.address === address));
  return section("Members",
    seen.length > 0 && senderTable(seen),
    unseen.length > 0 && table(["Members that this caller has no access to"], unseen.map((address) => ({ key: address, cells: [hex(address)] }))));
}

/**
 * @param {Overview} status
 * @param {Group} own
 */
export function groupView(status, own) {
  // The overview's status is the fresher, and has the remedies. It lacks the pauses.
  const g = status.groups.find((other) => other.chain_id === own.chain_id && other.name === own.name) ?? own;
  return [
    html("div", { class: "title" }, html("h1", {}, text(g.name)), !needsAttention(g) && stateBadge(g), note(`Group · ${chainName(g.chain_id)}`)),
    ...troubles(g),
    html("dl", { class: "figures" }, figure("Usable members", `${g.group.usable} of ${g.group.senders.length}`), queueFigures(g)),
    g.group.senders.length > 0 && members(status, g),
    ...operationLists(g),
    g.pause && section("Pause", html("div", { class: "action card" }, remedyView(g.pause))),
    section("Details", facts([["Run by cluster member", g.owner], lastPause(own)])),
  ];
}
