// The small pieces that every view is made of.

import { html } from "./dom.js";
import { feed } from "./feeds.js";

/** @import { Child } from "./dom.js" */
/** @import { Feed } from "./feeds.js" */
/** @import { Status } from "../wire.js" */
/** @typedef {"good" | "bad" | "warn" | "plain"} Tone */

/**
 * Other people's text. It cannot reorder what is around it, and its unseen characters show as their code points.
 * @param {string} value
 */
export function text(value) {
  const pieces = value.split(/((?!\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u).map((piece, i) =>
    i % 2 ? html("span", { class: "escape" }, `U+${piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`) : piece);
  return html("bdi", {}, pieces);
}

/**
 * An address or a hash. It is never shortened, since look-alikes are made to match at both ends.
 * @param {string} value
 */
export const hex = (value) => html("code", { class: "hex" }, value);

/**
 * @param {Tone} tone
 * @param {string} label
 */
export const badge = (tone, label) => html("span", { class: `badge ${tone}` }, label);

/** @param {Child[]} children */
export const note = (...children) => html("div", { class: "note" }, children);

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds)), min = Math.floor(s / 60), h = Math.floor(min / 60);
  if (s < 60) return `${s} s`;
  if (min < 60) return `${min} min`;
  return h < 48 ? `${h} h ${min % 60} min` : `${Math.floor(h / 24)} days`;
}

/**
 * Goes by the service's clock, which stands still while the service is away.
 * @param {string} time
 */
export const age = (time) => duration((Date.parse(feed("status").value?.now ?? time) - Date.parse(time)) / 1000);

/** @param {string} time */
export const moment = (time) => html("time", { datetime: time }, `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`);

/** @param {number} id */
export function chainName(id) {
  const name = feed("status").value?.chains.find((chain) => chain.id === id)?.name;
  return name ? `${name} (${id})` : `Chain ${id}`;
}

/**
 * @param {Record<string, string>} view
 * @param {Child[]} children
 */
export const link = (view, ...children) => html("a", { href: `#${new URLSearchParams(view)}` }, children);

/**
 * What a URL calls it: a sender's address, or a group's name.
 * @param {Status} s
 */
export const handle = (s) => (s.group ? s.name : s.address);

/**
 * Finds a sender or a group that the caller may see.
 * @param {number} chain
 * @param {string | undefined} sought Its handle.
 */
export function statusOf(chain, sought) {
  const { senders = [], groups = [] } = feed("status").value ?? {};
  /** @param {Status} s */
  const matches = (s) => s.chain_id === chain && handle(s) === sought;
  return groups.find(matches) ?? senders.find(matches);
}

/**
 * Access to a group gives none to its members, nor the other way round. So what the caller may not see is named without a link.
 * @param {number} chain
 * @param {string} sender The handle of a sender or a group.
 */
export function senderLink(chain, sender) {
  const s = statusOf(chain, sender), isAddress = /^0x[0-9a-f]{40}$/i.test(sender);
  if (!s) return isAddress ? hex(sender) : text(sender);
  return html("span", { class: "sender" }, link({ chain: `${chain}`, sender }, s.name || hex(sender)), isAddress && s.name && note(hex(sender)));
}

/**
 * @param {number} chain
 * @param {string} sender
 * @param {string} id
 */
export const operationLink = (chain, sender, id) => link({ chain: `${chain}`, sender, id }, text(id));

/**
 * Each cell has its heading as a label, for narrow screens, where a row is a block.
 * @param {string[]} headings
 * @param {{key: string, cells: (Child | Child[])[]}[]} rows
 */
export function table(headings, rows) {
  return html("table", { class: "card" },
    html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
    html("tbody", {}, rows.map(({ key, cells }) =>
      html("tr", { "data-key": key }, cells.map((cell, i) => html("td", { "data-label": headings[i] }, html("div", {}, cell)))))));
}

/**
 * Leaves out the facts that have no value.
 * @param {[string, Child | Child[]][]} pairs
 */
export const facts = (pairs) =>
  html("dl", { class: "facts card" }, pairs.map(([name, value]) => value ? html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, value)) : null));

/**
 * @param {string} title
 * @param {(Child | Child[])[]} children
 */
export const section = (title, ...children) => html("section", { "data-key": title }, html("h2", {}, title), ...children);

/** @param {string} words */
export const empty = (words) => html("p", { class: "empty card" }, words);

/**
 * Shows a feed's last answer. While there is no newer one it is dimmed, under the reason.
 * @template T
 * @param {Feed<T>} source
 * @param {(value: T) => Child | Child[]} view
 */
export function live({ value, trouble }, view) {
  const own = !feed("status").trouble && trouble; // an outage has its banner, and dims everything
  return html("div", { class: "live" },
    own && html("p", { class: "trouble card" }, text(own), value !== undefined && " What follows is out of date."),
    value === undefined ? !own && empty("Loading…") : html("div", { class: own ? "answer stale" : "answer" }, view(value)));
}
