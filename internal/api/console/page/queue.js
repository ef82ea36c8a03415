// What the pages of a sender and of a group share: the work that it has, and its latest operations.

import { html } from "./dom.js";
import { feed } from "./feeds.js";
import { operationTable } from "./operation.js";
import { age, duration, empty, handle, live, moment, note, section, text } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Status } from "../wire.js" */

/**
 * @param {string} name
 * @param {Child} value
 * @param {Child[]} remarks
 */
export const figure = (name, value, ...remarks) => html("div", { class: "figure card", "data-key": name }, html("dt", {}, name), html("dd", {}, value, remarks));

/** @param {Status} s */
export function queueFigures(s) {
  const nonce = s.group ? "" : `, at nonce ${s.first_unresolved_nonce}`;
  return [
    figure("Queue", s.backlog ? `${s.backlog.toLocaleString("en-US")} queued` : "Empty", s.backlog > 0 && note(`The oldest for ${duration(s.oldest_pending_seconds)}${nonce}`)),
    s.waiting > 0 && figure("Without a nonce", `${s.waiting.toLocaleString("en-US")} waiting`, note(`The oldest for ${duration(s.oldest_waiting_seconds)}`),
      s.held && note(`${s.held.count.toLocaleString("en-US")} held for up to ${age(s.held.since)}`, !s.concerns?.some(({ kind }) => kind === "held") && html("div", {}, text(s.held.detail)))),
  ];
}

/**
 * @param {"waiting" | "recent" | "failed"} route
 * @param {Status} s
 * @param {string} none
 */
function operations(route, s, none) {
  return live(feed(route, { chain: `${s.chain_id}`, sender: handle(s) }), (list) => [
    list.operations.length ? operationTable(list.operations, "To") : empty(none),
    list.more && note("These are the newest. Search for an older one by its id or hash."),
  ]);
}

/** @param {Status} s */
export function operationLists(s) {
  return [
    s.waiting > 0 && section("Waiting for a nonce", operations("waiting", s, "None.")),
    section("Failed or cancelled", operations("failed", s, "None, among the operations that are kept whole.")),
    section("Recent operations", operations("recent", s, "None are kept.")),
  ];
}

/**
 * @param {Status} s
 * @returns {[string, Child | Child[]]}
 */
export function lastPause({ pauses }) {
  const act = pauses?.at(-1);
  return [act?.kind === "pause" ? "Last paused" : "Last resumed", act && [`By ${act.caller}, at `, moment(act.at)]];
}
