// What is around every page.

import { fill, h } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { go, href } from "../lib/router.js";
import { may, me } from "../lib/user.js";
import { button } from "../ui/button.js";
import { menu } from "../ui/menu.js";
import { banner } from "./connection.js";
import { PAGES } from "./pages.js";
import { logo, signOut } from "./sign-in.js";

/** Returns the element that pages go into. */
export function showFrame() {
  const main = h("main", { tabindex: -1 });
  const pages = PAGES.filter((page) => page.label && may(page.role ?? "viewer"));
  const links = pages.map((page) => h("a", { href: href(page.path), "data-path": page.path }, page.label));
  const top = h(
    "header.top",
    button("Skip to the page", () => main.focus(), { class: "skip" }),
    h("a.brand", { href: href("/") }, logo(), "loadplan"),
    h("nav", { "aria-label": "Main" }, links),
    menu(`${me.user} (${me.role})`, userItems, { kind: "quiet", icon: "user" }),
  );
  fill(document.body, top, banner, main);
  return main;
}

function userItems() {
  const { dataset } = document.documentElement;
  const themes = ["system", "light", "dark"].map((theme) => ({
    label: label(theme),
    checked: dataset.theme === theme,
    action: () => localStorage.setItem("loadplan.theme", (dataset.theme = theme)),
  }));
  const account = { label: "Password and tokens", action: () => go(href("/account")) };
  const zone = `Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  return ["Theme", ...themes, "-", zone, "-", account, { label: "Sign out", action: signOut }];
}
