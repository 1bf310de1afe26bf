import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { link, runHref, runName } from "../parts/links.js";
import { firstLine, runBadge, took } from "../parts/runs.js";
import { historyFilters } from "./filters.js";
import { showList } from "./list.js";

export default (view) =>
  showList(view, {
    title: "Executions",
    path: "/executions",
    rows: "runs",
    cursor: "after",
    filters: historyFilters("run_statuses"),
    nothing: ["Nothing has run yet", "Start a plan from the home page."],
    key: (run) => `${run.instance} ${run.run}`,
    columns: [
      { title: "Run", class: "nowrap", cell: (run) => link(runHref(run), h("strong", run.plan), ` ${runName(run)}`) },
      { title: "Status", cell: runBadge },
      { title: "Start", class: "nowrap", cell: (run) => dateTime(run.start) },
      { title: "Duration", class: "number", cell: (run) => run.end && took(run) },
      { title: "Context", cell: (run) => run.context },
      { title: "Agent", class: ["nowrap", "optional"], cell: (run) => run.agent },
      { title: "Started by", class: "optional", cell: (run) => run.started_by },
      { title: "Message", class: ["clip", "muted"], cell: (run) => firstLine(run.error ?? run.reason) },
    ],
  });
