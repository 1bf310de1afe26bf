// One session: its tasks, the exact code that it ran, and what it printed.

import { api } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { dateTime, number, time } from "../../lib/format.js";
import { every } from "../../lib/live.js";
import { href } from "../../lib/router.js";
import { pageHead } from "../../ui/page.js";
import { notice } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { facts } from "../../ui/table.js";
import { tabs } from "../../ui/tabs.js";
import { failureNotice, returnCodeTag } from "../parts/failure.js";
import { contextTag, planHref, runHref, runName } from "../parts/links.js";
import { countFacts, took } from "../parts/runs.js";
import { drawTasks } from "./tasks.js";
import { drawCode, drawOutput } from "./texts.js";

export default async function ({ root, parts: [session], signal }) {
  const read = () => api.get("/sessions/detail", { session }, { signal });
  let detail = await read();
  const head = patch(h(".stack"), summary(detail));
  const all = [
    { id: "tasks", label: "Tasks", draw: (...rest) => drawTasks(() => detail, ...rest) },
    { id: "code", label: "Code", draw: (...rest) => drawCode(detail, ...rest) },
    { id: "output", label: "Output", draw: (...rest) => drawOutput(session, ...rest) },
  ];
  const first = detail.tasks > 0 || /\.sql:\d+$/.test(detail.session.place) ? "tasks" : "output";
  root.classList.add("fills");
  fill(root, head, tabs(all, signal, { first }).element);
  every(1, signal, async () => {
    if (detail.session.end) return false;
    patch(head, summary((detail = await read())));
  });
}

function summary({ session, logged, tasks, failed_task }) {
  const run = runHref(session, { step: session.step });
  const trail = [["Sessions", href("/sessions")], [session.plan, planHref(session.plan)], [runName(session), run]];
  const beside = [badge(session.status), contextTag(session.context)];
  const actions = h("a.button", { href: run }, "Show in its run");
  const strip = facts([
    ["Session", session.session_id],
    ["Attempt", session.attempt > 1 && session.attempt],
    ["Start", dateTime(session.start)],
    ["End", time(session.end, session.start)],
    ["Duration", took(session)],
    ["Tasks", tasks > 0 && number(tasks)],
    ...countFacts(session),
    ["Agent", session.agent],
    ["Connection", session.connection],
    ["Keywords", session.keywords.join(", ")],
    ["Source", session.place],
  ]);
  const heading = [h("strong", "It failed"), returnCodeTag(session.return_code)];
  return [
    pageHead(session.step, { trail, beside, actions }),
    h(".strip.card", strip),
    session.error && failureNotice(heading, session.error, { failed_task }),
    !logged && notice("info", "Its tasks and output were not kept: the plan's log settings or a purge dropped them."),
  ];
}
