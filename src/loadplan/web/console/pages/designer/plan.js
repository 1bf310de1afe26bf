// The editor of a plan.

import { fill } from "../../lib/dom.js";
import { currentQuery, go, href, setQuery } from "../../lib/router.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { confirm } from "../../ui/dialog.js";
import { empty } from "../../ui/states.js";
import { tabs } from "../../ui/tabs.js";
import { startDialog } from "../actions/start.js";
import { isMap } from "./draft/document.js";
import { openDraft } from "./draft/drafts.js";
import { editorFrame } from "./draft/frame.js";
import { textEditor } from "./draft/text.js";
import { planItems } from "./files.js";
import { alertsTab } from "./forms/alerts.js";
import { schedulesTab } from "./forms/schedules.js";
import { SETTINGS, settingsTab } from "./forms/settings.js";
import { variablesTab } from "./forms/variables.js";
import { projectNames } from "./project.js";
import { stepsTab } from "./steps/tab.js";

// `keys` are those of the plan that a tab edits. All others belong to the steps.
const FORMS = [
  { id: "steps", label: "Steps", draw: stepsTab, keys: [] },
  { id: "variables", label: "Variables", draw: variablesTab, keys: ["variables"] },
  { id: "schedules", label: "Schedules", draw: schedulesTab, keys: ["schedules"] },
  { id: "alerts", label: "Alerts", draw: alertsTab, keys: ["notify"] },
  { id: "settings", label: "Settings", draw: settingsTab, keys: SETTINGS },
];

const tabOf = ([key]) => (FORMS.find(({ keys }) => keys.includes(key)) ?? FORMS[0]).id;

export async function planEditor(root, name, signal) {
  const [draft, project] = await Promise.all([openDraft("plan", name, signal), projectNames(signal)]);
  const context = { draft, project, view: { closed: new Set(), path: [] } };
  let shown; // what the open tab's `draw` gave

  const formTab = ({ id, label, draw }) => ({
    id,
    label,
    async draw(panel, own) {
      if (draft.document === undefined) await draft.checked();
      if (!own.aborted) shown = isMap(draft.document) ? draw(panel, own, context) : unreadable(panel);
    },
  });

  async function drawText(panel, own) {
    if (draft.state.text === undefined) await draft.checked();
    if (own.aborted) return;
    const editor = textEditor(draft, own);
    fill(panel, editor.element);
    shown = { reveal: ({ line }) => editor.goTo(line) };
  }

  function unreadable(panel) {
    const mend = may("designer") && button("Open the text", () => tabbed.open("text"));
    const advice = mend ? "Mend its YAML as text first." : "A designer must mend its mistakes first.";
    fill(panel, empty("This plan cannot be shown as a tree", advice, mend));
  }

  async function reveal(finding) {
    const { path, file } = finding;
    if (file !== draft.source.file) return openElsewhere(file);
    const inText = !path?.length || currentQuery().tab === "text";
    await tabbed.open(inText ? "text" : tabOf(path));
    shown?.reveal(finding);
  }

  async function redraw({ detail: path }) {
    const tab = currentQuery().tab ?? "steps";
    const next = path && tab !== "text" ? tabOf(path) : tab;
    if (path && next === "steps") context.view.path = path;
    if (path) setQuery({ step: null, item: next === "steps" ? null : path[1] });
    const hadFocus = tabbed.element.lastChild.contains(document.activeElement);
    await tabbed.open(next);
    if (hadFocus) shown?.focus?.();
  }

  async function start() {
    const text = "A run takes the saved file, without your unsaved changes.";
    if (draft.isDirty && !(await confirm("Start the saved plan?", text, "Go on"))) return;
    await startDialog(name);
  }

  const openElsewhere = (file) => project.addressOf(file) && go(project.addressOf(file));
  const items = () => [
    { label: "Executions", action: () => go(href("/executions", { plan: name })) },
    ...(draft.source.read_only ? [] : ["-", ...planItems(name)]),
  ];
  const actions = may("operator") && button("Start…", start, { icon: "play" });
  const frame = editorFrame(draft, signal, { actions, items, reveal });
  const textTab = may("designer") && { id: "text", label: "Text", draw: drawText };
  const tabbed = tabs([...FORMS.map(formTab), textTab], signal);
  draft.addEventListener("jump", redraw, { signal });
  draft.addEventListener("conflict", () => tabbed.open("text"), { signal });
  root.classList.add("fills", "editor");
  fill(root, frame.head, tabbed.element, frame.findings);
}
