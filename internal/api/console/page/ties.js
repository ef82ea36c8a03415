// What links an operation to others: its predecessors, its replacement, and its twin at a group or a member.

import { html } from "./dom.js";
import { badge, note, operationLink, senderLink, statusOf, text } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Operation } from "../wire.js" */

const atMember = /^dispatcher\/group\/([^/]+)\/(.+)$/s, topUp = /^dispatcher\/top-up\/(0x[0-9a-fA-F]{40})\//;

/**
 * The handle of the group or the sender under which the operation has its id.
 * @param {Operation} o
 */
export const holder = (o) => (o.group && !atMember.test(o.id) ? o.group : (o.from ?? ""));

/**
 * @param {number} chain
 * @param {string} sender
 * @param {string} id
 */
const linkIfSeen = (chain, sender, id) => (statusOf(chain, sender) ? operationLink(chain, sender, id) : text(id));

/**
 * @param {Operation} o
 * @returns {[string, Child | Child[]][]}
 */
export function ties(o) {
  /** @param {string | undefined} id */
  const sibling = (id) => id && operationLink(o.chain_id, holder(o), id);
  /** @param {string} id */
  const predecessor = (id) => html("div", {}, sibling(id), !o.final && o.waiting_for?.includes(id) && [" ", badge("plain", "Awaited")]);
  const [, group = o.group, idAtGroup] = atMember.exec(o.id) ?? [], [, needy] = topUp.exec(o.id) ?? [];
  return [
    ["Group", group && senderLink(o.chain_id, group)],
    ["The group's operation", group && idAtGroup && [linkIfSeen(o.chain_id, group, idAtGroup), note("This is the same operation, as its member lists it.")]],
    ["At its member", group && !idAtGroup && o.from && linkIfSeen(o.chain_id, o.from, `dispatcher/group/${group}/${o.id}`)],
    ["Top-up of", needy && senderLink(o.chain_id, needy)],
    ["After", o.after && [...o.after.map(predecessor), o.after_state === "included" && note("Each counts once it has run well in a block.")]],
    ["Replaces", sibling(o.replaces)],
    ["Replaced by", sibling(o.replaced_by)],
    ["Retry of", sibling(o.retry_of)],
  ];
}
