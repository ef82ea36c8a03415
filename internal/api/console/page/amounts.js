// Amounts are written from their digits, exactly. None is ever a Number.

import { html } from "./dom.js";
import { feed } from "./feeds.js";
import { hex, text } from "./parts.js";

/** @import { Operation, Transfer } from "../wire.js" */

const coinDecimals = 18, gweiDecimals = 9, maxSymbolLength = 16;

/**
 * @param {string} units
 * @param {number} places
 */
function decimal(units, places) {
  const digits = units.padStart(places + 1, "0"), point = digits.length - places;
  const fraction = digits.slice(point).replace(/0+$/, "");
  return BigInt(digits.slice(0, point)).toLocaleString("en-US") + (fraction && `.${fraction}`);
}

/**
 * The digits past the fourth that counts are fainter, so that a balance can be read at a glance.
 * @param {string} number
 * @param {string | Node} unit
 */
function amount(number, unit) {
  const leading = /^0\.0*\d{1,4}|^[^.]+(\.\d{1,4})?/.exec(number)?.[0] ?? number;
  return html("span", { class: "amount" }, leading, number !== leading && html("span", { class: "dust" }, number.slice(leading.length)), " ", unit);
}

/**
 * @param {number} chain
 * @param {string} wei
 */
export function coins(chain, wei) {
  const coin = feed("status").value?.chains.find(({ id }) => id === chain)?.coin;
  return coin ? amount(decimal(wei, coinDecimals), coin) : amount(decimal(wei, 0), "wei");
}

/** @param {string} wei */
export const gwei = (wei) => `${decimal(wei, gweiDecimals)} gwei`;

/**
 * Any contract can claim any symbol, so the token's address always goes with it.
 * @param {number} chain
 * @param {Omit<Transfer, "to">} transfer
 */
export function tokens(chain, transfer) {
  const label = feed("token", { chain: `${chain}`, address: transfer.token }).value;
  const symbol = [...(label?.symbol || "tokens")];
  const shown = label
    ? amount(decimal(transfer.amount, label.decimals), text(symbol.slice(0, maxSymbolLength).join("") + (symbol.length > maxSymbolLength ? "…" : "")))
    : amount(decimal(transfer.amount, 0), "smallest units");
  return html("span", { class: "tokens" }, shown, " ", html("span", { class: "note" }, "token ", hex(transfer.token)));
}

/**
 * What an operation asks to move, whether or not it did.
 * @param {Operation} o
 */
export function asked(o) {
  if (o.value === undefined) return [html("span", { class: "note" }, "No longer kept")];
  if (o.message) return [o.message.type === "personal" ? "Personal message" : text(`Typed data: ${o.message.type}`)];
  const coin = coins(o.chain_id, o.value);
  if (o.transfer) return [tokens(o.chain_id, o.transfer), o.value !== "0" && html("div", {}, "and ", coin, " to the token")];
  if (o.data === "0x") return [coin];
  return [o.to ? "Contract call" : "Deployment", ...(o.value === "0" ? [] : [" with ", coin])];
}
