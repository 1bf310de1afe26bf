import { h } from "../../lib/dom.js";
import { dateTime, number } from "../../lib/format.js";
import { badge } from "../../ui/status.js";
import { named } from "../../ui/table.js";
import { link, runHref, runName, sessionHref } from "../parts/links.js";
import { gist, took } from "../parts/runs.js";
import { historyFilters } from "./filters.js";
import { showList } from "./list.js";

const name = (session) => [
  link(sessionHref(session.session_id), h("strong", session.step)),
  session.attempt > 1 && h("small", ` attempt ${session.attempt}`),
];
const run = (session) => link(runHref(session, { step: session.step }), `${session.plan} ${runName(session)}`);

export default (view) =>
  showList(view, {
    title: "Sessions",
    path: "/sessions",
    rows: "sessions",
    cursor: "after",
    followsSteps: true,
    filters: historyFilters("session_statuses"),
    nothing: ["No session has been logged yet", "Start a plan from the home page."],
    key: (session) => session.session_id,
    columns: [
      { title: "Session", class: ["number", "muted", "optional"], cell: (session) => session.session_id },
      { title: "Step", class: "wide", cell: (session) => named(name(session)) },
      { title: "Status", cell: (session) => badge(session.status) },
      { title: "Run", cell: (session) => named(run(session)) },
      { title: "Start", class: "nowrap", cell: (session) => dateTime(session.start) },
      { title: "Duration", class: "number", cell: took },
      { title: "Rows", class: ["number", "titled"], cell: (session) => number(session.rows) },
      { title: "Context", cell: (session) => session.context },
      { title: "Agent", class: ["nowrap", "optional"], cell: (session) => session.agent },
      { title: "Message", class: ["clip", "muted"], cell: (session) => gist(session.error) },
    ],
  });
