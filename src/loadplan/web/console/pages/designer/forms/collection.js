// A tab for things of which a plan has several: a list of them beside the form of the chosen one.

import { fill, h, patch } from "../../../lib/dom.js";
import { currentQuery, setQuery } from "../../../lib/router.js";
import { button } from "../../../ui/button.js";
import { empty } from "../../../ui/states.js";
import { badge } from "../../../ui/status.js";
import { entriesOf, isMap, listOf, startsWith, unset } from "../draft/document.js";
import { formPane } from "./pane.js";

/**
 * `key` is the plan's key that holds them. `describe(value, id)` gives a title and a note, `draw(form, id, choose)` the
 * controls, and `add()` makes one and gives its id: its key, or its index.
 */
export function collection(panel, signal, draft, { key, noun, advice, describe, draw, add }) {
  const canEdit = !draft.source.read_only;
  const [list, pane] = [h("nav.items", { "aria-label": `The ${noun}s` }), formPane(draft, signal, `The ${noun}`)];
  const adder = () => canEdit && button(`Add ${noun}`, async () => choose(await add(), true), { icon: "plus" });
  const layout = h(".collection", h(".stack", list, adder()), pane.element);
  let chosen;

  function all() {
    const held = draft.document?.[key];
    return isMap(held) ? entriesOf(held) : [...listOf(held).entries()];
  }

  function choose(id, focus) {
    [chosen] = all().find(([each]) => String(each) === String(id ?? chosen)) ?? all()[0] ?? [];
    setQuery({ item: chosen });
    if (chosen === undefined) return fill(panel, empty(`This plan has no ${noun}s`, advice, adder()));
    if (!layout.isConnected) fill(panel, layout);
    const remover = canEdit && h(".row", button(`Remove this ${noun}`, remove, { icon: "close" }));
    pane.show([key, chosen], (form) => [draw(form, chosen, choose), remover]);
    update();
    if (focus) pane.focus();
  }

  function remove() {
    draft.edit((document) => unset(document, [key, chosen], 0));
    choose();
  }

  function item([id, value]) {
    const [title, note] = describe(value, id);
    const isWrong = draft.findings.some(({ path, isWarning }) => path && !isWarning && startsWith(path, [key, id]));
    const attributes = { type: "button", "data-key": `item ${id}`, "aria-current": id === chosen };
    const heading = h("span.row", h("strong", title), isWrong && badge("error", "Mistake"));
    return h("button", { ...attributes, onclick: () => choose(id) }, heading, h("small", note));
  }

  const update = () => patch(list, all().map(item));
  draft.addEventListener("change", update, { signal });
  choose(currentQuery().item);
  return { reveal: ({ path }) => choose(path[1], true) };
}
