// Addresses. Paths are written as "/executions", whatever prefix a proxy puts before them.

const ROOT = new URL("../../..", import.meta.url).pathname.slice(0, -1);
const memories = new Map();
let show, shown;

/** Values that are null or empty are left out, and a list repeats its name. */
export function href(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const search = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return ROOT + path + (search && `?${search}`);
}

export const currentPath = () => location.pathname.slice(ROOT.length).replace(/\/+$/, "") || "/";
export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

/** Shows the page at an address that `href` made. */
export function go(address, { replace = false } = {}) {
  history[replace || address === shown ? "replaceState" : "pushState"](null, "", address);
  reload();
}

/** Puts a page's state into its address, without drawing it again. Null removes a value. */
export function setQuery(changes, { push = false } = {}) {
  shown = href(currentPath(), { ...currentQuery(), ...changes });
  if (push) history.pushState(null, "", shown);
  else history.replaceState(history.state, "", shown);
}

/** What pages put here, such as how far they are scrolled, is still there when Back or Forward leads here again. */
export function memory() {
  if (!memories.has(history.state)) {
    history.replaceState(Math.random(), "");
    memories.set(history.state, {});
  }
  return memories.get(history.state);
}

/** Calls `note` when `element` has been scrolled, and before a click may lead away: scroll events come a frame late. */
export function onScrolled(element, signal, note) {
  for (const name of ["scroll", "click"]) element.addEventListener(name, note, { signal, passive: true });
}

export function reload() {
  shown = location.pathname + location.search;
  show();
}

export function startRouter(showPage) {
  show = showPage;
  addEventListener("popstate", reload);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const isPlain = !(event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (!link || !isPlain || link.hasAttribute("download") || link.hasAttribute("target")) return;
    const address = link.getAttribute("href");
    if (!address.startsWith(`${ROOT}/`)) return;
    event.preventDefault();
    go(address);
  });
  reload();
}
