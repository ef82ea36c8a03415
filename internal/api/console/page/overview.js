// The first view: what needs a person, then every sender, then what they depend on.

import { coins } from "./amounts.js";
import { html } from "./dom.js";
import { feed } from "./feeds.js";
import { jam, stateBadge } from "./jam.js";
import { age, badge, chainName, counted, duration, empty, live, note, section, senderLink, table, text } from "./parts.js";

/** @import { Overview, Sender, Webhook } from "../wire.js" */

const maxJams = 10, maxRows = 200;
// A webhook that is further behind than this stands out.
const lagSeconds = 60;

/**
 * Blocked senders come first: those that hold up work, and among them the one that has been blocked longest.
 * @param {Sender[]} senders
 */
function byUrgency(senders) {
  /** @param {Sender} s */
  const rank = (s) => (s.blocked ? 0 : 4) + (s.wallet ? 2 : 0) + (s.backlog ? 0 : 1);
  /** @param {Sender} s */
  const since = (s) => (s.blocked_since ? Date.parse(s.blocked_since) : 0);
  return senders.toSorted((a, b) => rank(a) - rank(b) || since(a) - since(b));
}

/** @param {Sender[]} senders */
export function senderTable(senders) {
  const rows = byUrgency(senders).slice(0, maxRows).map((s) => ({
    key: `${s.chain_id} ${s.address}`,
    cells: [
      [senderLink(s.chain_id, s.address), s.wallet && note("A wallet, which signs for itself")],
      chainName(s.chain_id),
      [stateBadge(s), s.blocked && s.blocked !== "paused" && note(s.blocked)],
      s.backlog ? [`${s.backlog.toLocaleString("en-US")} waiting`, note(`oldest ${duration(s.oldest_pending_seconds)}`)] : "Empty",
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
    section("Providers", table(["Provider", "Chain", "From this member"], providers.map((p) =>
      ({ key: `${p.chain_id} ${p.name}`, cells: [p.name, chainName(p.chain_id), p.up ? badge("good", "Up") : badge("bad", "Down")] })))),
    section("Members", table(["Member", "Shards", "State"], members.map((m) => ({
      key: m.name,
      cells: [m.name, `${m.shards.length}`, [badge(m.state === "serving" ? "good" : "bad", m.state), m.differs.length > 0 && note(`Its configuration differs in: ${m.differs.join(", ")}`)]],
    })))));
}

/** @param {Overview} status */
export function overview(status) {
  const jams = byUrgency(status.senders.filter((s) => s.blocked)), hooks = feed("webhooks");
  const waiting = status.senders.reduce((sum, s) => sum + s.backlog, 0);
  return [
    html("div", { class: "title" },
      html("h1", {}, jams.length ? `${counted(jams.length, "sender")} ${jams.length === 1 ? "needs" : "need"} attention` : "No sender is blocked"),
      note(`${counted(status.senders.length, "sender")} · ${waiting.toLocaleString("en-US")} waiting`)),
    html("div", { class: "jams" }, jams.slice(0, maxJams).map(jam), jams.length > maxJams && note(`And ${jams.length - maxJams} more, at the top of the table.`)),
    section("Senders", status.senders.length ? senderTable(status.senders) : empty("This caller has no senders.")),
    (hooks.trouble || Boolean(hooks.value?.webhooks.length)) && section("Webhooks", live(hooks, ({ webhooks }) => webhookTable(webhooks))),
    dependencies(status),
  ];
}
