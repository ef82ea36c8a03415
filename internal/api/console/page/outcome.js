// Puts an operation's outcome into words. Whether money moved is read from the verdict alone: the state only says how.

/** @import { Operation } from "../wire.js" */
/** @import { Tone } from "./parts.js" */
/** @typedef {{tone: Tone, label: string, meaning: string}} Outcome */

/** @type {Record<string, string | undefined>} */
const stages = { reserved: "Queued", sent: "Pending", included: "In a block" };

/**
 * @param {Operation} o
 * @returns {Outcome}
 */
export function outcome(o) {
  if (o.state === "signed") return { tone: "plain", label: "Signed", meaning: "This is a message, and no transaction. Whoever has the signature can use it, and nothing here shows whether they did." };
  if (o.verdict === "paid") return paid(o);
  if (o.verdict === "never") return never(o);
  if (o.final) return { tone: "warn", label: "May have paid", meaning: "Nothing proves whether money moved. Check the chain before you pay again." };
  if (o.cancelling === "replaced") return { tone: "plain", label: "Being replaced", meaning: "It or its replacement may still run, but not both. Do not pay again." };
  if (o.cancelling) return { tone: "warn", label: "Cancelling", meaning: "It may still be paid, until the cancel is final. Do not pay again." };
  if (o.state === "waiting") {
    const until = o.waiting_for?.length ? "its predecessors have succeeded" : "a sender can take it";
    return { tone: "plain", label: "Waiting", meaning: `It gets a nonce once ${until}, and may then be paid. Do not pay again.` };
  }
  const meaning = o.state === "included" ? "Its block is not final, so the outcome can still change." : "It may still be paid.";
  return { tone: "plain", label: stages[o.state] ?? o.state, meaning: `${meaning} Do not pay again.` };
}

/**
 * @param {Operation} o
 * @returns {Outcome}
 */
function paid(o) {
  if (o.state === "displaced") return { tone: "good", label: "Paid", meaning: "A transaction that was sent elsewhere made this very payment. Do not pay again." };
  const isPayment = o.transfer || o.data === "0x";
  return { tone: "good", label: isPayment ? "Paid" : "Succeeded", meaning: "It ran, and that is final." };
}

/**
 * @param {Operation} o
 * @returns {Outcome}
 */
function never(o) {
  if (o.superseded) return { tone: "plain", label: "Superseded", meaning: "This operation never ran, but one that it replaced, or that replaced it, has paid or may have. Do not pay again." };
  const fee = o.receipt ? " Only a network fee was spent." : "";
  switch (o.state) {
    case "cancelled":
      return cancelled(o, fee);
    case "reverted":
      return { tone: "bad", label: "Reverted", meaning: `No money moved, and it can never be paid.${fee}` };
    case "no_transfer":
      return { tone: "bad", label: "Refused by the token", meaning: "No tokens moved, and it can never be paid." };
    case "displaced":
      return { tone: "bad", label: "Displaced", meaning: "Another transaction took its nonce. This operation moved no money, and can never be paid." };
    default:
      return { tone: "plain", label: "Not paid", meaning: "It can never be paid." };
  }
}

/**
 * One of a line of replacements does not say that no money moved, since another of the line may have paid.
 * @param {Operation} o
 * @param {string} fee
 * @returns {Outcome}
 */
function cancelled(o, fee) {
  if (o.replaced_by || o.reason === "replaced") return { tone: "plain", label: "Replaced", meaning: "This operation never ran. See whether its replacement did, before you pay again." };
  if (o.replaces || o.reason === "too_late") return { tone: "plain", label: "Cancelled", meaning: "This operation never ran. See whether the one that it was to replace did, before you pay again." };
  return { tone: "plain", label: "Cancelled", meaning: `No money moved, and it can never be paid.${o.nonce === null ? " It used no nonce, and cost nothing." : fee}` };
}
