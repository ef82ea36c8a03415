// A feed is one route's latest answer. A view names the feeds that it shows, and each is asked again for as long as it is shown.
// Each feed has its own pace and its own trouble, so a slow store dims a list and leaves the rest alive.

/** @import { Routes } from "../wire.js" */

/**
 * @template T
 * @typedef {object} Feed
 * @property {T} [value] The last answer.
 * @property {number} [answeredAt] When that came, by performance.now().
 * @property {string} [trouble] Why there is no newer one.
 */

/**
 * A route is asked again after `every` seconds, and is in trouble once a request is `patience` seconds old.
 * The status's two add up to how soon a hung service shows.
 * @type {Record<keyof Routes, {every: number, patience: number}>}
 */
const paces = {
  status: { every: 1, patience: 2 },
  operation: { every: 1, patience: 4 },
  sender: { every: 2, patience: 4 },
  recent: { every: 2, patience: 4 },
  waiting: { every: 2, patience: 4 },
  webhooks: { every: 3, patience: 4 },
  search: { every: 3, patience: 10 },
  failed: { every: 5, patience: 10 },
  token: { every: 30, patience: 10 },
};
const giveUpMillis = 30_000;
// A search or a list may read a long history. It then rests this many times as long as it took.
const restPerWork = 4;

/** @type {Map<string, {feed: Feed<unknown>, stop: AbortController, shown: boolean}>} */
const running = new Map();

/** Tells of "change" in any feed, and of "refused" for a token. */
export const feedEvents = new EventTarget();

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  /** @param {string} value */
  set: (value) => sessionStorage.setItem("token", value),
};

/**
 * @template {keyof Routes} R
 * @param {R} route
 * @param {Record<string, string>} [query]
 */
export function feed(route, query = {}) {
  const url = `api/${route}?${new URLSearchParams(query)}`;
  let entry = running.get(url);
  if (!entry) {
    entry = { feed: {}, stop: new AbortController(), shown: true };
    running.set(url, entry);
    void follow(route, url, entry.feed, entry.stop.signal);
  }
  entry.shown = true;
  return /** @type {Feed<Routes[R]>} */ (entry.feed);
}

/** Ends the feeds that no view has named since the last call. */
export function dropUnshownFeeds() {
  for (const [url, entry] of running) {
    if (!entry.shown) {
      entry.stop.abort();
      running.delete(url);
    }
    entry.shown = false;
  }
}

/**
 * @param {keyof Routes} route
 * @param {string} url
 * @param {Feed<unknown>} state
 * @param {AbortSignal} stopped
 */
async function follow(route, url, state, stopped) {
  const { every, patience } = paces[route];
  /** @param {Feed<unknown>} news */
  const tell = (news) => {
    Object.assign(state, news);
    feedEvents.dispatchEvent(new Event("change"));
  };
  while (!stopped.aborted) {
    const began = performance.now();
    const overdue = setTimeout(() => tell({ trouble: "The service does not answer." }), patience * 1000);
    const news = await ask(url, stopped);
    clearTimeout(overdue);
    tell(news);
    const rest = route === "status" || news.trouble ? 0 : Math.min(giveUpMillis, restPerWork * (performance.now() - began));
    await new Promise((resolve) => setTimeout(resolve, Math.max(every * 1000, rest)));
  }
}

/**
 * @param {string} url
 * @param {AbortSignal} stopped
 * @returns {Promise<Feed<unknown>>}
 */
async function ask(url, stopped) {
  try {
    const response = await fetch(url, { headers: { Authorization: `Bearer ${token.get()}` }, signal: AbortSignal.any([stopped, AbortSignal.timeout(giveUpMillis)]) });
    if (response.status === 401) feedEvents.dispatchEvent(new Event("refused"));
    if (!response.ok) return { trouble: `The service says: ${(await response.text()).trim().slice(0, 300) || response.status}.` };
    return { value: await response.json(), answeredAt: performance.now(), trouble: undefined };
  } catch {
    return { trouble: "The service does not answer." };
  }
}
