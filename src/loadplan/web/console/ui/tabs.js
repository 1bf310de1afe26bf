import { fill, h, newId } from "../lib/dom.js";
import { currentQuery, setQuery } from "../lib/router.js";
import { loading, problem } from "./states.js";

/**
 * Each tab is { id, label, draw(panel, signal) }. `draw` fills its panel and may be async; its signal aborts when the
 * tab or the page is left. The open tab is in the address, as `?tab=`; without that, it is `first`.
 */
export function tabs(all, signal, { name = "tab", first } = {}) {
  const list = all.filter(Boolean);
  const buttons = list.map(({ id, label }) =>
    h("button", { type: "button", role: "tab", id: newId(), onclick: () => open(id) }, label),
  );
  const bar = h(".tabs", { role: "tablist", onkeydown }, buttons);
  const element = h(".tabbed", bar, h("div"));
  let at, leaving;

  function onkeydown(event) {
    const step = { ArrowRight: 1, ArrowLeft: list.length - 1 }[event.key];
    if (!step) return;
    open(list[(at + step) % list.length].id);
    buttons[at].focus();
  }

  function open(id) {
    setQuery({ [name]: id === list[0].id && !first ? null : id });
    return show(id);
  }

  async function show(id) {
    at = Math.max(0, list.findIndex((tab) => tab.id === id));
    buttons.forEach((each, index) => Object.assign(each, { ariaSelected: index === at, tabIndex: -(index !== at) }));
    requestAnimationFrame(() => (bar.scrollLeft = buttons[at].offsetLeft - buttons[0].offsetLeft - 40)); // on a phone
    leaving?.abort();
    leaving = new AbortController();
    const own = AbortSignal.any([signal, leaving.signal]);
    const panel = h(".panel", { role: "tabpanel", "aria-labelledby": buttons[at].id }, loading());
    element.lastChild.replaceWith(panel);
    try {
      await list[at].draw(panel, own);
    } catch (error) {
      if (!own.aborted) fill(panel, problem(error));
    }
  }

  show(currentQuery()[name] ?? first);
  return { element, open };
}
