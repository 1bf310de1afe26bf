import { api } from "../../lib/api.js";
import { downloadCsv } from "../../lib/csv.js";
import { h } from "../../lib/dom.js";
import { dateTime, day, duration, now, number } from "../../lib/format.js";
import { button } from "../../ui/button.js";
import { badge } from "../../ui/status.js";
import { named } from "../../ui/table.js";
import { link, runHref, runName } from "../parts/links.js";
import { chip, gist } from "../parts/runs.js";
import { showList } from "./list.js";

const LOOKS = { Success: "done", Failure: "error", Disabled: "blocked", Running: "running", "Not run": "not_run" };
const ROWS_A_CALL = 10_000;

const runOf = (row) => ({ instance: row.instance_id, run: row.run_number });
const count = (title, key, onPhone = "optional") => ({
  title,
  class: ["number", onPhone],
  cell: (row) => number(row[`number_of_rows_${key}`]),
});
const loader = (row) => link(runHref(runOf(row), { step: row.load_object }), h("strong", row.load_object));

function totals(answer, filters) {
  const counted = Object.entries(answer.totals).filter(([, count]) => count > 0);
  const chips = counted.map(([result, count]) => {
    const isOn = filters.values().result === result;
    return chip(LOOKS[result], `${number(count)} ${result}`, isOn, () => filters.toggle("result", result));
  });
  return h(".row", chips);
}

async function download(filters) {
  let rows = [];
  for (let offset = 0; offset !== null; ) {
    const answer = await api.get("/last-load", { ...filters, offset, limit: ROWS_A_CALL });
    [rows, offset] = [rows.concat(answer.loaders), answer.next];
  }
  downloadCsv(`last-load-${day(now())}.csv`, rows);
}

export default (view) =>
  showList(view, {
    title: "Last load",
    path: "/last-load",
    rows: "loaders",
    cursor: "offset",
    limit: 150,
    followsSteps: true,
    filters: { plan: "plans", folder: "folders", context: "contexts", result: "results", search: null },
    nothing: ["Nothing has been loaded yet", "Start a plan from the home page."],
    actions: (filters) => button("Download CSV", () => download(filters.values()), { icon: "download" }),
    above: totals,
    key: (row) => `${row.instance_id} ${row.load_object}`,
    columns: [
      { title: "Loader", class: "wide", cell: (row) => named(loader(row)) },
      { title: "Result", cell: (row) => badge(LOOKS[row.execution_result], row.execution_result) },
      { title: "Run", cell: (row) => named(`${row.plan} ${runName(runOf(row))}`) },
      { title: "Context", cell: (row) => [row.context, row.db && `--db ${row.db}`].filter(Boolean).join(" ") },
      count("Inserted", "inserted", "titled"),
      count("Updated", "updated"),
      count("Deleted", "deleted"),
      { title: "Start", class: ["nowrap", "optional"], cell: (row) => dateTime(row.start_time) },
      { title: "Duration", class: "number", cell: (row) => duration(row.duration_seconds) },
      { title: "Message", class: ["clip", "muted"], cell: (row) => gist(row.error_description) },
    ],
  });
