import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { named } from "../../ui/table.js";
import { link, runHref, runName } from "../parts/links.js";
import { gist, runBadge, took } from "../parts/runs.js";
import { historyFilters } from "./filters.js";
import { showList } from "./list.js";

const name = (run) => named(link(runHref(run), h("strong", run.plan), ` ${runName(run)}`));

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
      { title: "Run", class: "wide", cell: name },
      { title: "Status", cell: runBadge },
      { title: "Start", class: "nowrap", cell: (run) => dateTime(run.start) },
      { title: "Duration", class: "number", cell: took },
      { title: "Context", cell: (run) => run.context },
      { title: "Agent", class: ["nowrap", "optional"], cell: (run) => run.agent },
      { title: "Started by", class: "optional", cell: (run) => run.started_by },
      { title: "Message", class: ["clip", "muted"], cell: (run) => gist(run.error ?? run.reason) },
    ],
  });
