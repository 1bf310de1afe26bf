// Who did what. The filters and the page are in the address.

import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { currentQuery, setQuery } from "../../lib/router.js";
import { button } from "../../ui/button.js";
import { field, input, valuesOf } from "../../ui/field.js";
import { empty } from "../../ui/states.js";
import { inOwnZone } from "../lists/filters.js";
import { instanceLink } from "../parts/links.js";
import { showingLatest } from "./latest.js";
import { records } from "./records.js";

const FILTERS = {
  actor: ["Who"],
  action: ["Action", { placeholder: "Its first words" }],
  plan: ["Plan"],
  instance: ["Instance", { type: "number", min: 1 }],
  since: ["From", { type: "date" }],
  until: ["To", { type: "date" }],
};
const COLUMNS = [
  { title: "Time", class: "nowrap", cell: ({ at }) => dateTime(at) },
  { title: "Who", cell: ({ actor }) => actor },
  { title: "Action", cell: ({ action }) => action },
  { title: "Plan", cell: ({ plan }) => plan },
  { title: "Instance", cell: ({ instance }) => instanceLink(instance) },
  { title: "On", cell: ({ step, version }) => step ?? (version && `version ${version}`) },
];

export async function drawAudit(panel, signal) {
  const control = ([name, [label, more]]) => field(label, input({ name, value: currentQuery()[name], ...more }));
  const onsubmit = (event) => event.preventDefault();
  const form = h("form.filters", { role: "search", oninput: () => turnTo(null), onsubmit });
  const results = h(".stack");
  const show = showingLatest(results);

  function load() {
    const filters = inOwnZone(valuesOf(form));
    const { after } = currentQuery();
    return show(api.get("/audit", { ...filters, after }, { signal }).then((page) => draw(page, after)));
  }

  function turnTo(after) {
    setQuery({ ...valuesOf(form), after }, { push: after !== null });
    return load();
  }

  const draw = ({ entries, next }, after) => [
    entries.length
      ? records(COLUMNS, entries, { label: "Audit trail" })
      : empty("Nothing matches these filters", "Who and Plan take whole names."),
    h(".row", after && button("Newest", () => turnTo(null)), next && button("Older", () => turnTo(next))),
  ];

  fill(form, Object.entries(FILTERS).map(control));
  await load();
  fill(panel, form, results);
}
