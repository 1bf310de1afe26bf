// The filters of lists. Their values live in the address.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { label } from "../../lib/format.js";
import { currentQuery, setQuery } from "../../lib/router.js";
import { button } from "../../ui/button.js";
import { field, input, select, valuesOf } from "../../ui/field.js";
import { toastError } from "../../ui/toast.js";

const TYPED = { since: ["From", "date"], until: ["To", "date"], search: ["Name", "search"] };

/** `sources` gives each filter's name the list of /filter-values that it offers, or null if it is typed. */
export function filterBar(sources, signal, onChange) {
  const query = currentQuery();
  const controls = Object.keys(sources).map((name) => {
    const attributes = { name, value: query[name] ?? "" };
    if (TYPED[name]) return field(TYPED[name][0], input({ ...attributes, type: TYPED[name][1] }));
    return field(label(name), select(choices(name, [], attributes.value), attributes));
  });
  const clear = button("Clear filters", reset, { kind: "quiet" });
  const onsubmit = (event) => event.preventDefault();
  const unfold = () => (fold.ariaExpanded = fold.ariaExpanded === "false");
  const fold = button("Filters", unfold, { class: "fold", "aria-expanded": false }); // only a phone shows it
  const form = h("form.filters", { role: "search", oninput: changed, onsubmit }, fold, controls, clear);
  const isFiltered = () => Object.values(valuesOf(form)).some(Boolean);
  clear.hidden = !isFiltered();

  function changed() {
    clear.hidden = !isFiltered();
    setQuery(valuesOf(form));
    onChange();
  }

  function reset() {
    for (const name of Object.keys(sources)) form.elements[name].value = "";
    form.querySelector("select").focus();
    changed();
  }

  function toggle(name, value) {
    form.elements[name].value = form.elements[name].value === value ? "" : value;
    changed();
  }

  function offer(values) {
    for (const control of form.querySelectorAll("select")) {
      const { name, value } = control;
      fill(control, [...select(choices(name, values[sources[name]], value)).options]).value = value;
    }
  }

  api.get("/filter-values", {}, { signal }).then(offer, toastError);
  return { element: form, isFiltered, toggle, values: () => inOwnZone(valuesOf(form)) };
}

function choices(name, values, chosen) {
  const all = [...new Set([...values, chosen])].filter(Boolean);
  return [["", "All"], ...all.map((value) => [value, name === "status" ? label(value) : value])];
}

/** The server would take a date for one in its own zone, and the list shows times in the browser's. */
export function inOwnZone(values) {
  for (const [name, clock] of [["since", "00:00:00"], ["until", "23:59:59.999"]]) {
    values[name] &&= new Date(`${values[name]}T${clock}`).toJSON();
  }
  return values;
}

export const historyFilters = (statuses) => ({
  plan: "plans",
  folder: "folders",
  status: statuses,
  context: "contexts",
  agent: "agents",
  keyword: "keywords",
  since: null,
  until: null,
});
