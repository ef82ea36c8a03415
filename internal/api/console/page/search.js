// What the search box finds: operations by id or hash, and groups and senders by a part of their name or address.

import { html } from "./dom.js";
import { feed } from "./feeds.js";
import { operationTable, operationView } from "./operation.js";
import { groupTable, senderTable } from "./overview.js";
import { counted, empty, live, section, text } from "./parts.js";

/** @import { Overview } from "../wire.js" */

// Fewer digits than this would match many addresses by chance.
const addressPart = /^(0x)?[0-9a-f]{4,}$/;

/**
 * @param {Overview} status
 * @param {string} query
 */
export function searchView(status, query) {
  const part = query.trim().toLowerCase();
  const senders = status.senders.filter((s) => part && (s.name?.toLowerCase().includes(part) || (addressPart.test(part) && s.address.toLowerCase().includes(part))));
  const groups = status.groups.filter((g) => part && g.name.includes(part));
  return [
    live(feed("search", { q: query }), ({ operations }) => {
      if (operations.length === 1) return operationView(operations[0]);
      const title = html("div", { class: "title" }, html("h1", {}, "Search for ", html("q", {}, text(query))));
      if (operations.length > 1) return [title, section(counted(operations.length, "operation"), operationTable(operations, "From"))];
      return [title, !senders.length && !groups.length && empty("None of this caller's senders or groups has an operation with that id or hash. An id must be whole, and in the same case.")];
    }),
    groups.length > 0 && section(counted(groups.length, "group"), groupTable(groups)),
    senders.length > 0 && section(counted(senders.length, "sender"), senderTable(senders)),
  ];
}
