// The first view: what needs a person, then every group and sender, then what they depend on.

import { coins } from "./amounts.js";
import { html } from "./dom.js";
import { feed } from "./feeds.js";
import { needsAttention, stateBadge, troubles } from "./jam.js";
import { age, badge, chainName, counted, duration, empty, live, note, section, senderLink, statusOf, table, text } from "./parts.js";

/** @import { Group, Overview, Sender, Status, Webhook } from "../wire.js" */

const maxJams = 10, maxRows = 200;
// A webhook that is further behind than this stands out.
const lagSeconds = 60;

/**
 * Blocked senders come first: those that hold up work, and among them the one that has been blocked longest.
 * @template {Status} S
 * @param {S[]} senders
 */
function byUrgency(senders) {
  /** @param {Status} s */
  const rank = (s) => (needsAttention(s) ? 0 : 8) + (s.wallet ? 4 : 0) + (s.blocked ? 0 : 2) + (s.backlog + s.waiting ? 0 : 1);
  /** @param {Status} s */
  const since = (s) => (s.blocked_since ? Date.parse(s.blocked_since) : 0);
  return senders.toSorted((a, b) => rank(a) - rank(b) || since(a) - since(b));
}

/** @param {Status} s */
const stateCell = (s) => [stateBadge(s), s.blocked && s.blocked !== "paused" && note(s.blocked)];

/** @param {Status} s */
function queueCell(s) {
  return [
    s.backlog ? `${s.backlog.toLocaleString("en-US")} queued` : !s.waiting && "Empty",
    s.backlog > 0 && note(`oldest ${duration(s.oldest_pending_seconds)}`),
    s.waiting > 0 && html("div", {}, `${s.waiting.toLocaleString("en-US")} waiting`),
  ];
}

/** @param {Group[]} groups */
export function groupTable(groups) {
  return table(["Group", "Chain", "State", "Queue", "Usable members"], byUrgency(groups).map((g) => ({
    key: `${g.chain_id} ${g.name}`,
    cells: [senderLink(g.chain_id, g.name), chainName(g.chain_id), stateCell(g), queueCell(g), `${g.group.usable} of ${g.group.senders.length}`],
  })));
}

/** @param {Sender[]} senders */
export function senderTable(senders) {
  const rows = byUrgency(senders).slice(0, maxRows).map((s) => ({
    key: `${s.chain_id} ${s.address}`,
    cells: [
      [senderLink(s.chain_id, s.address), s.wallet && note("A wallet, which signs for itself")],
      chainName(s.chain_id),
      stateCell(s),
      queueCell(s),
      s.balance === null ? "–" : coins(s.chain_id, s.balance),
    ],
  }));
  return [table(["Sender", "Chain", "State", "Queue", "Balance"], rows), senders.length > maxRows && note(`And ${senders.length - maxRows} more. Search for one by its name or address.`)];
}

/** @param {Webhook[]} webhooks */
function webhookTable(webhooks) {
  return table(["Endpoint", "Lag", "Last delivery", "Last error"], webhooks.map((w) => ({
    key: `${w.caller} ${w.name}`,
    cells: [
      [text(w.name), note(`of ${w.caller}`)],
      [
        w.lag_seconds < 1 && !w.retrying ? badge("good", "Up to date") : badge(w.lag_seconds > lagSeconds ? "bad" : "warn", `${duration(w.lag_seconds)} behind`),
        w.retrying > 0 && note(`${counted(w.retrying, "event")} to retry`),
      ],
      w.delivered_at ? `${age(w.delivered_at)} ago` : "–",
      w.last_error ? [text(w.last_error), w.last_error_at && note(`${age(w.last_error_at)} ago`)] : "–",
    ],
  })));
}

/** @param {Overview} status */
function dependencies({ providers, members }) {
  return html("div", { class: "columns" },
    section("Providers", table(["Provider", "Chain", "Seen from here"], providers.map((p) =>
      ({ key: `${p.chain_id} ${p.name}`, cells: [p.name, chainName(p.chain_id), p.up ? badge("good", "Up") : badge("bad", "Down")] })))),
    section("Cluster members", table(["Member", "Shards", "State"], members.map((m) => ({
      key: m.name,
      cells: [m.name, `${m.shards.length}`, [badge(m.state === "serving" ? "good" : "bad", m.state), m.differs.length > 0 && note(`Its configuration differs in: ${m.differs.join(", ")}`)]],
    })))));
}

/** @param {Status[]} troubled */
function headline(troubled) {
  if (!troubled.length) return "No sender is blocked";
  const groups = troubled.filter((s) => s.group).length, senders = troubled.length - groups;
  const who = [groups && counted(groups, "group"), senders && counted(senders, "sender")].filter(Boolean).join(" and ");
  return `${who} ${troubled.length === 1 ? "needs" : "need"} attention`;
}

/** @param {Overview} status */
function totals({ senders, groups }) {
  // A group's backlog is in its members' too, so it counts only where the caller sees none of them.
  const unseen = groups.filter((g) => !g.group.senders.some((address) => statusOf(g.chain_id, address)));
  const queued = [...senders, ...unseen].reduce((sum, s) => sum + s.backlog, 0), waiting = [...senders, ...groups].reduce((sum, s) => sum + s.waiting, 0);
  return [
    groups.length && counted(groups.length, "group"), (senders.length || !groups.length) && counted(senders.length, "sender"),
    `${queued.toLocaleString("en-US")} queued`, waiting && `${waiting.toLocaleString("en-US")} waiting`,
  ].filter(Boolean).join(" · ");
}

/** @param {Overview} status */
export function overview(status) {
  const { groups, senders } = status, hooks = feed("webhooks");
  const troubled = [...byUrgency(groups), ...byUrgency(senders)].filter(needsAttention);
  return [
    html("div", { class: "title" }, html("h1", {}, headline(troubled)), note(totals(status))),
    html("div", { class: "jams" }, troubled.slice(0, maxJams).flatMap(troubles), troubled.length > maxJams && note(`And ${troubled.length - maxJams} more, at the top of the tables.`)),
    groups.length > 0 && section("Groups", groupTable(groups)),
    (senders.length > 0 || !groups.length) && section("Senders", senders.length ? senderTable(senders) : empty("This caller has no senders.")),
    (hooks.trouble || Boolean(hooks.value?.webhooks.length)) && section("Webhooks", live(hooks, ({ webhooks }) => webhookTable(webhooks))),
    dependencies(status),
  ];
}
