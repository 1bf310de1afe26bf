import { api } from "../../lib/api.js";
import { h, patch } from "../../lib/dom.js";
import { number, time } from "../../lib/format.js";
import { every } from "../../lib/live.js";
import { currentQuery, setQuery } from "../../lib/router.js";
import { button } from "../../ui/button.js";
import { empty } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { table } from "../../ui/table.js";
import { COUNTS, took } from "../parts/runs.js";

const PAGE = 100;

function statement({ name, place, code, error }) {
  const where = h("small", [name, place].filter(Boolean).join(" · "));
  return [where, h("pre", code), error && h("p.lines.bad.toned", error)];
}

const countColumn = ([key, title]) => ({ title, class: ["number", "titled"], cell: (task) => number(task[key]) });

/** `detail()` is the session as it now stands. */
export async function drawTasks(detail, panel, signal) {
  const { session_id: session, start } = detail().session;
  const columns = [
    { title: "Task", class: ["number", "muted"], cell: (task) => task.number },
    { title: "Status", cell: (task) => badge(task.status) },
    { title: "Statement", class: ["statement", "wide"], cell: statement },
    { title: "Start", class: "nowrap", cell: (task) => time(task.start, start) },
    { title: "Duration", class: "number", cell: took },
    ...Object.entries(COUNTS).map(countColumn),
  ];
  let isFinal;

  async function load() {
    const [after, { failed_task: failed }] = [Number(currentQuery().after) || 0, detail()];
    isFinal = Boolean(detail().session.end);
    const { tasks, next } = await api.get("/sessions/tasks", { session, after, limit: PAGE }, { signal });
    const turn = (text, to) => button(text, () => turnTo(to), { "data-key": `${text} ${to}` });
    const isAhead = next && failed?.number > next;
    const pages = h(".row", after > 0 && turn("First page", null), next && turn("Next page", next));
    if (isAhead) pages.append(turn("Go to the failed task", failed.number - 1));
    const none = isFinal
      ? empty("No tasks were logged", "Shell and Python steps have none, and a low log level leaves some out.")
      : empty("No task has ended yet", "They appear here as they do.");
    const options = { label: "Tasks", key: (task) => task.number, stacked: true };
    patch(panel, tasks.length ? table(columns, tasks, options) : none, pages);
  }

  async function turnTo(after) {
    setQuery({ after });
    await load();
    panel.firstChild.scrollTo(0, 0);
  }

  await load();
  every(2, signal, () => !isFinal && load());
}
