// Stored versions: a tab of the designer, and of administration.

import { api, ApiError } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { dateTime, label } from "../../lib/format.js";
import { currentQuery, href, setQuery } from "../../lib/router.js";
import { button } from "../../ui/button.js";
import { dialog } from "../../ui/dialog.js";
import { field, input, select } from "../../ui/field.js";
import { section } from "../../ui/page.js";
import { empty, notice } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { toast } from "../../ui/toast.js";
import { diffView } from "../designer/diff.js";
import { showingLatest } from "./latest.js";
import { actionsColumn, records } from "./records.js";

const MAX_OPEN = 20; // files of a comparison

const OWN_FILES = "Runs that this server starts take the files in its folder, unless they use agents or a version.";

export const versionsTab = { id: "versions", label: "Versions", draw: drawVersions };

async function drawVersions(panel, signal) {
  const get = (path, values) => api.get(path, values, { signal });
  const [versions, kind] = await Promise.all([get("/versions"), get("/repository/kind")]);
  const current = versions.find((each) => each.current)?.version;
  const changes = (first, second) => get("/versions/changes", { first, second }).then(changedFiles);

  async function ask(options) {
    const made = await dialog(options).closed;
    if (!made) return;
    toast(`Version ${made.version} is ${made.is_new ? "stored and " : ""}current.`);
    await drawVersions(panel, signal);
  }

  function deploy() {
    const body = h("p", "The saved files become the current version, which agents and their schedules run at once.");
    return ask({ title: "Deploy the project's files?", body, submit: "Deploy", onSubmit: () => api.post("/versions") });
  }

  function importBundle() {
    const file = input({ type: "file", accept: ".zip", required: true });
    const body = field("Bundle", file, "It becomes the current version. It is code, so import only what you trust.");
    return ask({ title: "Import a bundle", body, submit: "Import", onSubmit: () => upload(file.files[0]) });
  }

  async function rollBack(version) {
    const effect = `Runs and schedules take it until the next deploy. From version ${current}, this changes:`;
    const body = [h("p", effect), await changes(current, version)];
    const onSubmit = () => api.post("/versions/rollback", { version });
    await ask({ title: `Make version ${version} current?`, body, submit: "Make it current", onSubmit, wide: true });
  }

  const download = (project, version) =>
    h("a.button.quiet", { href: href("/api/bundle", { version }), download: `${project}-${version}.zip` }, "Download");
  const columns = [
    { title: "Version", cell: (each) => h(".row", each.version, each.current && badge("done", "Current")) },
    { title: "Stored", class: "nowrap", cell: (each) => dateTime(each.stored_at) },
    { title: "By", cell: (each) => each.stored_by },
    { title: "Digest", class: "optional", cell: ({ digest }) => h("code.muted", digest.slice(0, 12)) },
    actionsColumn(({ project, version }) => [
      version !== current && button(version < current ? "Roll back…" : "Make current…", () => rollBack(version)),
      download(project, version),
    ]),
  ];
  const advice = "A version is a snapshot of the project. Agents run it, and it can be promoted as a bundle.";
  fill(
    panel,
    kind === "execution" && notice("info", "This is an execution repository, so versions arrive only by import."),
    h(".row", kind !== "execution" && button("Deploy…", deploy), button("Import…", importBundle)),
    current && !versions.some((each) => each.runs_here) && notice("info", OWN_FILES),
    versions.length ? records(columns, versions.toReversed(), { label: "Versions" }) : empty("No versions yet", advice),
    versions.length > 1 && comparison(versions.map(({ version }) => version), changes),
  );
}

function comparison(numbers, changes) {
  const { first = numbers.at(-2), second = numbers.at(-1) } = currentQuery();
  const choice = (name, value) => select(numbers, { "aria-label": name, value, onchange: update });
  const [from, to, result] = [choice("From version", first), choice("To version", second), h(".stack")];
  const show = showingLatest(result);

  function update(event) {
    if (event) setQuery({ first: from.value, second: to.value });
    show(changes(from.value, to.value));
  }

  update();
  return section("Compare", result, from, "to", to);
}

function changedFiles(files) {
  const one = ({ file, change, diff }) =>
    h(
      "details",
      { open: files.length <= MAX_OPEN },
      h("summary", h("code", file), " ", h("span.tag", label(change))),
      diffView(diff, file),
    );
  return files.length ? files.map(one) : h("p.muted", "No file differs.");
}

/** The one call whose body is not JSON. The call before it renews a session that has ended. */
async function upload(file) {
  await api.get("/session");
  const response = await fetch(href("/api/bundle"), { method: "PUT", body: file });
  if (!response.ok) throw new ApiError(response.status, await response.json());
  return response.json();
}
