// One operation in full, and lists of them.

import { asked, coins, gwei, tokens } from "./amounts.js";
import { html } from "./dom.js";
import { jam, remedyView } from "./jam.js";
import { outcome } from "./outcome.js";
import { age, badge, chainName, counted, facts, hex, moment, note, operationLink, section, senderLink, statusOf, table, text } from "./parts.js";
import { holder, ties } from "./ties.js";

/** @import { Child } from "./dom.js" */
/** @import { Operation, ShownOperation } from "../wire.js" */

const maxTransfers = 20, maxDataDigits = 2 + 2 * 260;

/** @type {Record<string, string | undefined>} */
const cancelReasons = {
  requested: "Someone asked for it", deadline: "Its deadline passed", invalid: "The chain would never take it",
  unsigned: "It could not be signed in time", nonce_gap: "It only filled an unused nonce",
  dependency: "An operation that it waited for did not succeed, or not where it could follow", replaced: "Another operation replaces it",
  too_late: "The operation that it was to replace came first",
};

/** @type {Record<string, string | undefined>} */
const signings = { original: "Signed", bump: "Signed with a higher fee", cancel: "Signed a no-op to take its place" };

/** @param {Operation} o */
function payee(o) {
  const address = o.transfer?.to ?? o.to;
  return address ? hex(address) : null;
}

/**
 * @param {ShownOperation[]} operations
 * @param {"To" | "From"} party
 */
export function operationTable(operations, party) {
  return table(["Id", "Outcome", "Amount asked", party, "Created"], operations.map(({ operation: o }) => {
    const { tone, label } = outcome(o);
    return {
      key: `${o.chain_id} ${holder(o)} ${o.id}`,
      cells: [
        operationLink(o.chain_id, holder(o), o.id),
        [badge(tone, label), o.verdict === "never" && note("Not paid")],
        asked(o),
        party === "To" ? (payee(o) ?? "–") : [senderLink(o.chain_id, holder(o)), note(chainName(o.chain_id))],
        o.created_at ? html("time", { datetime: o.created_at, title: o.created_at }, `${age(o.created_at)} ago`) : "–",
      ],
    };
  }));
}

/** @param {Operation} o */
function minedNoOp(o) {
  return o.state === "cancelled" || o.attempts.some((a) => a.kind === "cancel" && a.hash === o.receipt?.hash);
}

/** @param {Operation} o */
function history(o) {
  /** @type {{at: string | undefined, what: Child[]}[]} */
  const steps = [
    ...(o.acts ?? []).map((act) => ({ at: act.at, what: [`${act.caller} asked for a ${act.kind}`, act.max_fee_per_gas && `, up to ${gwei(act.max_fee_per_gas)}`] })),
    ...o.attempts.map((a) => ({
      at: a.created_at,
      what: [`${signings[a.kind] ?? a.kind}, at up to ${gwei(a.max_fee_per_gas)}`, note(hex(a.hash)), a.transaction_id && note(hex(a.transaction_id))],
    })),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  // A block's time is by another clock, so these are not sorted in.
  steps.unshift({ at: o.created_at, what: [o.caller ? `Submitted by ${o.caller}` : "Created"] });
  steps.push({ at: o.receipt?.block_time, what: [`${minedNoOp(o) ? "The no-op was mined" : "Mined"} in block ${o.receipt?.block_number}`] });
  steps.push({ at: o.final_at, what: [`Final: ${o.state}`] });
  return html("ol", { class: "history card" }, steps.map(({ at, what }) => at && html("li", {}, moment(at), html("div", {}, what))));
}

/** @param {Operation} o */
function transfers(o) {
  const logged = o.receipt?.transfers ?? [];
  const rows = logged.slice(0, maxTransfers).map((t, i) => ({ key: `${i}`, cells: [tokens(o.chain_id, t), hex(t.from), hex(t.to)] }));
  return rows.length > 0 && section("Transfers that tokens logged", table(["Amount", "From", "To"], rows),
    (logged.length > maxTransfers || o.receipt?.logs_truncated) && note("These are only the first. The chain has the rest."));
}

/** @param {Operation} o */
function grants(o) {
  const granted = o.message?.grants ?? [];
  const rows = granted.slice(0, maxTransfers).map((grant, i) => ({ key: `${i}`, cells: [tokens(o.chain_id, grant), hex(grant.spender)] }));
  return rows.length > 0 && section("What it permits", table(["Amount", "Spender"], rows),
    granted.length > maxTransfers && note("These are only the first. The message has the rest."));
}

/** @param {string} value */
const lines = (value) => html("pre", {}, value.split("\n").map((line) => html("div", {}, text(line))));

/** @param {ShownOperation} shown */
export function operationView({ operation: o, metadata, revert, cancel, signed }) {
  const { tone, label, meaning } = outcome(o), receipt = o.receipt, cancelReason = o.reason ?? o.cancelling;
  // A group's pause holds up only what has no nonce.
  const mover = statusOf(o.chain_id, o.from ?? o.group);
  const data = o.data && o.data !== "0x" && !o.transfer && !o.message ? o.data : "";
  return [
    html("div", { class: "title" }, html("h1", {}, text(o.id)), note("Operation")),
    html("p", { class: `outcome card ${tone}` }, html("strong", {}, `${label}.`), " ", meaning),
    facts([
      [o.message ? "Kind" : o.verdict === "paid" ? "Amount" : "Amount asked", !o.expired && asked(o)],
      [o.message ? "For the contract" : "To", payee(o)],
      ["From", o.from ? senderLink(o.chain_id, o.from) : !o.final && "No member yet"],
      ["Chain", chainName(o.chain_id) + (o.nonce === null ? "" : `, nonce ${o.nonce}`)],
      ...ties(o),
      ["Why cancelled", cancelReason && (cancelReasons[cancelReason] ?? cancelReason)],
      ["Detail", o.state !== "signed" && o.detail && text(o.detail)],
      ["Contract's error", revert && html("code", {}, text(revert))],
      [minedNoOp(o) ? "The no-op's fee" : "Network fee", receipt?.fee && coins(o.chain_id, receipt.fee)],
      [minedNoOp(o) ? "The no-op's hash" : "Transaction", receipt && hex(receipt.hash)],
      ["Nonce taken by", o.displaced_by && hex(o.displaced_by)],
      ["New contract", o.state === "succeeded" && receipt?.contract_address && hex(receipt.contract_address)],
      ["Fee ceiling", o.max_fee_per_gas && gwei(o.max_fee_per_gas)],
      ["Deadline", o.deadline && moment(o.deadline)],
      ["Speed", o.speed],
      ["Data", data && [hex(data.slice(0, maxDataDigits)), data.length > maxDataDigits && note(`The start of ${counted(data.length / 2 - 1, "byte")}`)]],
      ["Digest", o.message && hex(o.message.digest)],
      ["Message", signed && lines(signed)],
      ["Metadata", metadata && lines(metadata)],
      ["Record", o.expired && "Its retention has ended, so only this short record is left."],
    ]),
    mover?.blocked && !o.final && section(`Its ${mover.group ? "group" : "sender"} cannot move`, jam(mover)),
    transfers(o),
    grants(o),
    section("History", history(o)),
    cancel && section("Cancel", html("div", { class: "action card" }, remedyView(cancel))),
  ];
}
