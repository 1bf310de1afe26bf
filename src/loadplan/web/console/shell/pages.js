// Which module draws which address. `rest` is what may follow a page's path.
//
// A module's default export is `async ({ root, parts, query, signal })`. It fills `root`. `parts` are the path's
// segments after the first, decoded, and `signal` aborts when the page is left. What it throws is shown.

import { api, ApiError } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { currentPath, currentQuery, href, memory, onScrolled, reload } from "../lib/router.js";
import { may, me } from "../lib/user.js";
import { button } from "../ui/button.js";
import { pageHead } from "../ui/page.js";
import { empty, loading, problem } from "../ui/states.js";
import { onReconnect } from "./connection.js";

export const PAGES = [
  { path: "/", label: "Home", module: "home/index.js" },
  { path: "/executions", label: "Executions", module: "lists/executions.js" },
  { path: "/instances", under: "/executions", module: "run/index.js" },
  { path: "/sessions", label: "Sessions", module: "sessions/index.js", rest: /^\d*$/ },
  { path: "/last-load", label: "Last load", module: "lists/last-load.js" },
  { path: "/plans", label: "Designer", module: "designer/index.js" },
  { path: "/schedules", label: "Schedules", module: "schedules/index.js" },
  { path: "/topology", label: "Topology", module: "topology/index.js" },
  { path: "/admin", label: "Admin", module: "admin/index.js", role: "admin" },
  { path: "/account", module: "admin/account.js" },
];

let leaving;

const currentPage = () => PAGES.find(({ path }) => path === `/${currentPath().split("/")[1]}`);
const moduleOf = (page) => import(`../pages/${page.module}`);

/** Loads the page's code while the server says who is signed in. If that fails, `showPage` tells of it. */
export function preloadPage() {
  if (currentPage()) moduleOf(currentPage()).catch(() => {});
}

async function unloaded(error) {
  if (!/import|module/i.test(error.message)) throw error;
  await api.get("/session"); // throws if the server is out of reach
  throw new ApiError(0, { error: "its code did not load. The server may have been upgraded: try again." });
}

export async function showPage(main) {
  const [page, parts] = [currentPage(), currentPath().split("/").slice(2)];
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.dataset.path === (page?.under ?? page?.path) ? "page" : null;
    if (link.ariaCurrent) link.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  if (leaving) main.focus();
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  document.querySelectorAll("dialog:not([closedby])").forEach((each) => each.close());
  const root = h(".page", loading());
  fill(main, root).scrollTo(0, 0);
  const home = h("a.button", { href: href("/") }, "Go home");
  if (!page || page.rest?.test(parts.join("/")) === false) {
    return fill(root, pageHead("Not found"), empty("There is no such page", "Check the address.", home));
  }
  if (page.role && !may(page.role)) {
    const advice = `You are signed in as ${me.user} (${me.role}). An admin can change your role.`;
    return fill(root, pageHead(page.label), empty(`This page takes the role ${page.role}`, advice, home));
  }
  let again = () => location.reload(); // a browser does not ask twice for a module that it failed to get
  try {
    const { default: draw } = await moduleOf(page).catch(unloaded);
    again = reload;
    if (!signal.aborted) await draw({ root, parts: parts.map(decodeURIComponent), query: currentQuery(), signal });
    if (signal.aborted) return;
    if (memory().scrolled) main.scrollTo(0, memory().scrolled);
    onScrolled(main, signal, () => (memory().scrolled = main.scrollTop));
  } catch (error) {
    if (signal.aborted) return;
    const title = error.status === 404 ? "Not found" : "This page cannot be shown";
    fill(root, pageHead(title), problem(error), h(".row", button("Try again", again), home));
    onReconnect(again, signal);
  }
}
