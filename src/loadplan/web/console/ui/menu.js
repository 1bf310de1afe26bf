import { h } from "../lib/dom.js";
import { attempt, button } from "./button.js";
import { icon } from "./icon.js";

const GAP = 4;

/**
 * A button that opens a menu; `options` are those of `button`. `items()` gives a list of "-", of headings, and of
 * { label, action, icon, danger, disabled, checked, stay }. One with `stay` is a checkbox, and keeps the menu open.
 */
export function menu(text, items, options = {}) {
  const opener = button(text, () => openMenu(opener, items()), { "aria-haspopup": "menu", ...options });
  if (!options.iconOnly) opener.append(icon("down"));
  return opener;
}

export function openMenu(anchor, items) {
  const list = h(".menu", { role: "menu", popover: "auto", onkeydown, ontoggle }, items.filter(Boolean).map(entry));

  function entry(item) {
    if (item === "-") return h("hr");
    if (typeof item === "string") return h(".heading", item);
    function onclick({ currentTarget }) {
      if (item.stay) currentTarget.ariaChecked = item.checked = !item.checked;
      else close();
      attempt(() => item.action(item.checked));
    }
    const role = item.checked === undefined ? "menuitem" : item.stay ? "menuitemcheckbox" : "menuitemradio";
    const attributes = { type: "button", role, onclick, disabled: item.disabled, "aria-checked": item.checked };
    const picture = role === "menuitem" ? item.icon : "check";
    return h("button", { ...attributes, class: item.danger && "bad" }, picture && icon(picture), item.label);
  }

  function close() {
    list.hidePopover();
    anchor.focus();
  }

  function ontoggle(event) {
    if (event.newState === "closed") list.remove();
  }

  function onkeydown(event) {
    const all = [...list.querySelectorAll("button:enabled")];
    const at = all.indexOf(document.activeElement);
    const to = { ArrowDown: (at + 1) % all.length, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (to !== undefined) all.at(to).focus();
    else if (event.key === "Escape" || event.key === "Tab") close();
    else return;
    event.preventDefault();
  }

  (anchor.closest("dialog") ?? document.body).append(list);
  list.showPopover();
  const box = anchor.getBoundingClientRect();
  const left = box.left + list.offsetWidth < innerWidth ? box.left : box.right - list.offsetWidth;
  list.style.left = `${Math.max(GAP, left)}px`;
  list.style.top = `${Math.max(GAP, Math.min(box.bottom + GAP, innerHeight - list.offsetHeight - GAP))}px`;
  list.querySelector("button:enabled")?.focus();
}
