// The project's scenarios, to add as steps: beside the tree, and in a dialog.

import { fill, h } from "../../../lib/dom.js";
import { number } from "../../../lib/format.js";
import { button } from "../../../ui/button.js";
import { dialog } from "../../../ui/dialog.js";
import { newScenario } from "../files.js";
import { scenarioFilter, TYPES } from "../scenario-filter.js";
import { carry } from "./dragging.js";

const MAX_SHOWN = 150;

/** `choose(name)` is called for a click or Enter, and for a scenario that is made here. */
export function lookup(project, choose) {
  const filter = scenarioFilter(update);
  const list = h(".scenarios", { role: "group", "aria-label": "Scenarios to add" });

  function item({ name, type }) {
    const ondragstart = (event) => carry(event, { kind: "run", value: { run: name } });
    const attributes = { type: "button", tabindex: -1, draggable: "true", title: name, ondragstart };
    return h("button", { ...attributes, onclick: () => choose(name) }, h("span", name), h("small", TYPES[type]));
  }

  function update() {
    const found = project.scenarios.filter(filter.accepts);
    const rest = found.length > MAX_SHOWN && `${number(found.length - MAX_SHOWN)} more. Type a part of the name.`;
    const none = !found.length && (project.scenarios.length ? "No scenario matches." : "There are no scenarios yet.");
    fill(list, found.slice(0, MAX_SHOWN).map(item), (rest || none) && h("p.muted", rest || none));
    list.querySelector("button")?.setAttribute("tabindex", 0);
  }

  function onkeydown(event) {
    const stops = [filter.search, ...list.querySelectorAll("button")];
    const at = stops.indexOf(event.target);
    if (at === 0 && event.key === "Enter") stops[1]?.click();
    else if (at >= 0 && event.key === "ArrowDown") stops[at + 1]?.focus();
    else if (at >= 0 && event.key === "ArrowUp") stops[at - 1]?.focus();
    else return;
    event.preventDefault();
  }

  async function create() {
    const name = await newScenario();
    if (!name) return;
    project.scenarios.push({ name, type: "sql" });
    update();
    choose(name);
  }

  update();
  return h(".lookup", { onkeydown }, filter.element, list, button("New SQL scenario…", create, { icon: "plus" }));
}

/** Resolves to a name, or to undefined. */
export function chooseScenario(project) {
  const body = lookup(project, (name) => shown.close(name));
  const shown = dialog({ title: "Choose a scenario", body, cancel: "Cancel" });
  return shown.closed;
}
