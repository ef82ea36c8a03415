// Ids, metadata and reasons are other people's text, so the page is built from nodes and never from markup.

const pollMillis = 2000, plotMillis = 10 * 60 * 1000, plottedSenders = 5, shownSenders = 200;

const remedies = {
  insufficient_funds: "Top the sender up.",
  fee_ceiling: "Wait, or run dispatcher bump ID --max-fee-per-gas AMOUNT, or dispatcher cancel ID.",
  signer: "Put the key back into the configuration.",
  provider: "Run dispatcher check, and mend or replace the provider.",
  storage: "Bring the store back.",
  payer_funds: "Top the payer up.",
  throttled: "Wait, or lower max_in_flight.",
  foreign_pending: "Wait, or outbid it with dispatcher cancel --nonce N.",
  nonce_gap: "A small gap fills itself. Otherwise run dispatcher cancel --nonce N.",
  nonce_unexplained: "Do not pay again. Wait for the provider, or add an archive node.",
  paused: "When it is safe, run dispatcher resume.",
};

const $ = (id) => document.getElementById(id);
const history = [];
let senders = [];

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child != null));
  return node;
}
const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const cell = (...children) => html("td", {}, ...children);
const number = (value) => html("td", { class: "number" }, value);
const flagged = (text, bad) => html("span", bad ? { class: "bad" } : {}, text);

function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  return whole < 3600 ? `${Math.floor(whole / 60)}m ${whole % 60}s` : `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

const gwei = (wei) => `${Number(wei) / 1e9} gwei`;
const nameOf = (sender) => `${sender.chain_id} ${sender.address.slice(0, 10)}…${sender.address.slice(-4)}`;

async function ask(path) {
  const token = $("token").value;
  const response = await fetch(path, { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(20000) });
  $("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function senderRow(s) {
  const link = s.blocking_id && html("a", { href: "#" + new URLSearchParams({ chain: s.chain_id, sender: s.address, id: s.blocking_id }) }, s.blocking_id);
  return html("tr", {},
    cell(s.chain_id), cell(html("code", {}, s.address), s.wallet ? " wallet" : null), cell(s.owner),
    number(s.backlog ? duration(s.oldest_pending_seconds) : "–"), number(s.backlog),
    s.backlog ? cell(`nonce ${s.first_unresolved_nonce}`, html("div", {}, link)) : cell("–"),
    s.blocked ? cell(flagged(s.blocked, true), html("div", {}, s.blocked_detail), html("div", {}, html("em", {}, remedies[s.blocked]))) : cell("–"));
}

function showSenders() {
  const wanted = $("filter").value.trim().toLowerCase();
  const matching = senders.filter((s) => `${s.chain_id} ${s.address} ${s.blocked ?? ""}`.toLowerCase().includes(wanted));
  // Replacing the rows would end a selection, as of an address that is being copied.
  if (!getSelection().isCollapsed && $("senders").contains(getSelection().anchorNode)) return;
  $("senders").replaceChildren(...matching.slice(0, shownSenders).map(senderRow));
  $("more").textContent = matching.length > shownSenders ? `And ${matching.length - shownSenders} more. Use the filter.` : "";
}

function showPlot() {
  const now = Date.now(), waiting = senders.filter((s) => s.backlog);
  history.push({ at: now, ages: new Map(waiting.map((s) => [nameOf(s), s.oldest_pending_seconds])) });
  while (history[0].at < now - plotMillis) history.shift();
  const peaks = new Map();
  for (const { ages } of history) for (const [name, age] of ages) peaks.set(name, Math.max(age, peaks.get(name) ?? 0));
  const names = [...peaks.keys()].sort((a, b) => peaks.get(b) - peaks.get(a)).slice(0, plottedSenders);
  const top = Math.max(10, 1.2 * (peaks.get(names[0]) ?? 0)), span = Math.max(10000, now - history[0].at);
  const x = (at) => 636 - (576 * (now - at)) / span, y = (age) => 130 - (120 * age) / top;
  $("plot").replaceChildren(
    ...[0, top / 2, top].flatMap((age) => [
      svg("line", { x1: 60, x2: 636, y1: y(age), y2: y(age) }), svg("text", { x: 54, y: y(age) + 4, "text-anchor": "end" }, duration(age)),
    ]),
    svg("text", { x: 60, y: 146 }, `${duration(span / 1000)} ago`), svg("text", { x: 636, y: 146, "text-anchor": "end" }, "now"),
    ...names.map((name, i) => svg("polyline", { class: `series${i}`, points: history.map(({ at, ages }) => `${x(at)},${y(ages.get(name) ?? 0)}`).join(" ") })));
  $("legend").replaceChildren(...(names.length ? names.map((name, i) => html("span", { class: `series${i}` }, `● ${name}`)) : ["Nothing has been waiting."]));
}

function timeline(o) {
  const events = o.expired ? [] : [[o.created_at, `reserved nonce ${o.nonce}`]];
  for (const a of o.attempts) events.push([a.created_at, `${a.kind} signed, at up to ${gwei(a.max_fee_per_gas)}`, a.hash]);
  if (o.receipt && !o.expired) events.push([o.receipt.block_time, `mined in block ${o.receipt.block_number}, with status ${o.receipt.status}`, o.receipt.hash]);
  if (o.final) events.push([o.final_at, `final: ${o.state}`, o.displaced_by ?? (o.expired ? o.receipt?.hash : null)]);
  return html("ol", {}, ...events.map(([at, text, hash]) => html("li", {}, html("code", {}, `${at.slice(0, 19).replace("T", " ")} UTC`), ` ${text} `, hash && html("code", {}, hash))));
}

async function showOperation() {
  const query = location.hash.slice(1), close = html("a", { href: "#" }, "Close");
  $("operation").hidden = !query;
  if (!query) return;
  try {
    const o = await ask(`api/operation?${query}`);
    const intent = o.expired ? `only a short record of nonce ${o.nonce} is left` : `${o.value} wei to ${o.to ?? "a new contract"}`;
    const facts = [`Its verdict is ${o.verdict}`, intent, o.cancelling && "a cancel is under way", o.detail, o.metadata && `metadata ${JSON.stringify(o.metadata)}`];
    $("operation").replaceChildren(html("h2", {}, `${o.id} is ${o.state}`), html("p", {}, facts.filter(Boolean).join("; "), ". ", close), timeline(o));
  } catch (error) {
    $("operation").replaceChildren(html("p", {}, flagged(error.message, true), " ", close));
  }
}

async function refresh() {
  try {
    const status = await ask("api/status");
    senders = status.senders;
    const blocked = senders.filter((s) => s.blocked).length, backlog = senders.reduce((sum, s) => sum + s.backlog, 0);
    $("summary").replaceChildren(`Senders: ${senders.length}. Waiting transactions: ${backlog}. `, flagged(`Blocked: ${blocked}.`, blocked > 0));
    $("members").replaceChildren(...status.members.map((m) =>
      html("tr", {}, cell(m.name), cell(flagged(m.state, m.state !== "serving")), number(m.shards.length), cell(flagged(m.differs.join(", ") || "–", m.differs.length > 0)))));
    $("providers").replaceChildren(...status.providers.map((p) => html("tr", {}, cell(p.chain_id), cell(p.name), cell(flagged(p.up ? "up" : "down", !p.up)))));
    showSenders();
    showPlot();
    $("main").hidden = false;
    await showOperation();
  } catch (error) {
    $("summary").replaceChildren(flagged($("main").hidden ? error.message : `What is shown is out of date: ${error.message}`, true));
  }
}

$("filter").addEventListener("input", showSenders);
$("login").addEventListener("submit", (event) => { event.preventDefault(); refresh(); });
$("lookup").addEventListener("submit", (event) => { event.preventDefault(); location.hash = new URLSearchParams(new FormData(event.target)); });
addEventListener("hashchange", () => { showOperation(); scrollTo(0, 0); });
(async function poll() { await refresh(); setTimeout(poll, pollMillis); })();
