// The frame around the views: signing in, the search box, the banner of an outage, and which view the URL names.

import { html, patch } from "./dom.js";
import { dropUnshownFeeds, feed, feedEvents, token } from "./feeds.js";
import { groupView } from "./group.js";
import { copyCommand } from "./jam.js";
import { operationView } from "./operation.js";
import { overview } from "./overview.js";
import { duration, live, text } from "./parts.js";
import { searchView } from "./search.js";
import { senderView } from "./sender.js";

/** @import { Feed } from "./feeds.js" */
/** @import { Overview } from "../wire.js" */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const input = (id) => /** @type {HTMLInputElement} */ (element(id));
const place = () => new URLSearchParams(location.hash.slice(1));

let signedOut = false;

/** @param {Overview} status */
function view(status) {
  const { q, chain = "", sender, id } = Object.fromEntries(place());
  if (q) return searchView(status, q);
  if (sender && id) return live(feed("operation", { chain, sender, id }), operationView);
  if (sender) return live(feed("sender", { chain, sender }), (own) => (own.group ? groupView(status, own) : senderView(status, own)));
  return overview(status);
}

/** @param {Feed<Overview>} status */
function outage({ trouble, answeredAt }) {
  if (!trouble) return null;
  // A screen reader would announce the age anew every second.
  const since = answeredAt && html("span", { "aria-hidden": "true" }, ` Last heard from ${duration((performance.now() - answeredAt) / 1000)} ago.`);
  return html("p", {}, html("strong", {}, text(trouble)), answeredAt ? [" What is shown is out of date.", since || null] : null);
}

function render() {
  const status = signedOut ? {} : feed("status");
  element("login").hidden = !signedOut;
  element("search").hidden = !status.value;
  element("leave").hidden = signedOut || !token.get();
  element("view").classList.toggle("stale", Boolean(status.trouble));
  patch(element("outage"), html("div", {}, outage(status)));
  patch(element("view"), html("main", {}, status.value && html("div", { "data-key": location.hash }, view(status.value))));
  document.title = [status.trouble && "Out of date", document.querySelector("#view h1")?.textContent, "dispatcher"].filter(Boolean).join(" · ");
  dropUnshownFeeds();
}

/** @param {string} why */
function signOut(why) {
  token.set("");
  signedOut = true;
  element("refused").textContent = why;
  render();
  input("token").focus();
}

feedEvents.addEventListener("change", render);
feedEvents.addEventListener("refused", () => {
  if (!signedOut) signOut(token.get() && "No caller has that token.");
});
element("leave").addEventListener("click", () => signOut(""));
element("login").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(input("token").value.trim());
  input("token").value = "";
  signedOut = false;
  render();
});
element("search").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = `${new URLSearchParams({ q: input("query").value })}`;
});
element("view").addEventListener("click", ({ target }) => {
  if (!(target instanceof Element && target.matches(".copy"))) return;
  element("announcer").textContent = copyCommand(target, render) ? "The command is copied." : "The command is selected, and the browser would not copy it.";
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  input("query").focus();
  input("query").select();
});
addEventListener("hashchange", () => {
  input("query").value = place().get("q") ?? "";
  render();
  element("view").focus({ preventScroll: true });
  scrollTo(0, 0);
});

input("query").value = place().get("q") ?? "";
render();
// While a request hangs no feed has news, and the banner's age must still count.
setInterval(() => element("outage").hasChildNodes() && render(), 1000);
