// What the logical names of connections, schemas and agents lead to in each context, and whether they answer.

import { api } from "../../lib/api.js";
import { fill, h, loadStyles } from "../../lib/dom.js";
import { label, relative, sentence } from "../../lib/format.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { pageHead, section } from "../../ui/page.js";
import { empty } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { tabs } from "../../ui/tabs.js";
import { actionsColumn, records } from "../admin/records.js";

await loadStyles(import.meta.resolve("./topology.css"));

const AGENTS = { serving: "done", draining: "warning", lost: "error", stopped: "not_run", "never started": "not_run" };

export default async function ({ root, signal }) {
  const contexts = await api.get("/topology", {}, { signal });
  const tab = (report) => ({
    id: report.context ?? "",
    label: report.context ?? "No context",
    draw: (panel, signal) => drawContext(panel, signal, report),
  });
  const role = may("operator") ? "" : " Testing takes the role operator.";
  const about = h("p.muted", `Each context maps the names that plans use. They are defined in loadplan.yaml.${role}`);
  root.classList.add("topology");
  fill(root, pageHead("Topology"), about, tabs(contexts.map(tab), signal, { name: "context" }).element);
}

async function drawContext(panel, signal, { context, connections, schemas, agents: logical }) {
  const agents = await api.get("/agents", { context }, { signal });
  const tryConnection = async (name) => verdict(await api.post("/connections/test", { name, context }, { signal }));
  const tryAgent = async (name) =>
    (await api.post("/agents/test", { name, context }, { signal })).map((test) => agentVerdict(test, name));
  const [connectionTests, agentTests, groupTests] = [tryConnection, tryAgent, tryAgent].map(tests);
  const name = { title: "Name", cell: (row) => row.name };
  const value = ({ value, problem }) =>
    problem ? noted(badge("warning", "Not usable here"), problem) : h("code.lines", value);
  const nameAndDefault = (row) => [row.name, " ", row === connections[0] && h("span.tag", "default")];

  const connectionColumns = [{ ...name, cell: nameAndDefault }, { title: "URL", cell: value }];
  const agentColumns = [name, { title: "State", cell: agentState }];
  const groups = Object.entries(logical).map(([name, members]) => ({ name, members: members.join(", ") }));
  const groupColumns = [name, { title: "Members", cell: (row) => row.members }, ...groupTests.columns];
  const list = (title, columns, rows) => rows.length > 0 && section(title, records(columns, rows, { label: title }));
  const run = (test) => test();
  const testAll = () => Promise.all([connectionTests, agentTests, groupTests].flatMap(({ all }) => all.map(run)));
  const advice = "Add one under connections in loadplan.yaml, such as warehouse: duckdb:///warehouse.duckdb.";
  fill(
    panel,
    may("operator") && h(".row", button("Test this context", testAll, { icon: "bolt" })),
    list("Connections", [...connectionColumns, ...connectionTests.columns], connections) ||
      empty("There are no connections", advice),
    list("Physical agents", [...agentColumns, ...agentTests.columns], agents),
    list("Logical agents", groupColumns, groups),
    list("Schemas", [name, { title: "Schema", cell: value }], schemas),
  );
}

function agentState({ status, serves, host, sessions, max_sessions: most, last_seen: seen }) {
  const notes = [
    host && `on ${host}`,
    serves.length > 0 && `member of ${serves.join(", ")}`,
    most && `${sessions} of ${most} sessions`,
    seen && `seen ${relative(seen)}`,
  ];
  return noted(badge(AGENTS[status], label(status)), notes.filter(Boolean).join(" · "));
}

/** The columns for a Test button and its result. `all` collects each row's test. */
function tests(attempt) {
  const [results, all] = [new Map(), []];
  const place = (row) => results.set(row, h("div", { role: "status" }, h("span.muted", "Not tested"))).get(row);

  function tester(row) {
    async function test() {
      fill(results.get(row), badge("running", "Testing…"));
      fill(results.get(row), await attempt(row.name).catch(({ message }) => verdict({ ok: false, message })));
    }
    all.push(test);
    return button("Test", test, { "aria-label": `Test ${row.name}` });
  }

  return { all, columns: may("operator") ? [{ title: "Result", cell: place }, actionsColumn(tester)] : [] };
}

function verdict({ ok, message }, subject) {
  const word = ok ? "Works" : "Failed";
  return noted(badge(ok ? "done" : "error", subject ? `${subject}: ${word.toLowerCase()}` : word), message);
}

const noted = (head, note) => [head, note && h("p.lines", h("small", sentence(note)))];

/** `asked` is the agent that was tested, which is not this one if it is a logical agent. */
function agentVerdict(test, asked) {
  const failures = test.connections.filter(({ ok }) => !ok).map(({ name, message }) => `${name}: ${message}`);
  return verdict({ ok: test.ok, message: [test.message, ...failures].join("\n") }, test.name !== asked && test.name);
}
