import { fill, h } from "../../../lib/dom.js";
import { pair } from "./form.js";
import { formPane } from "./pane.js";

export const SETTINGS = [
  ...["description", "concurrency", "lock", "unfinished"],
  ...["keep_log_days", "log_sessions", "log_steps", "log_level"],
];
const CONCURRENCY = [["error", "Refuse the later run"], ["wait", "Wait its turn"], ["allow", "Run anyway"]];
const LOGGING = [["always", "Always"], ["errors", "Only after errors"], ["never", "Never"]];
const UNFINISHED = [
  ["", "People are refused; schedules restart it first"],
  ["refuse", "Refuse the new run"],
  ["resume", "Restart the unfinished one first"],
  ["ignore", "Start regardless"],
];

export function settingsTab(panel, signal, { draft }) {
  const pane = formPane(draft, signal, "Settings");
  const draw = (form) => [
    form.text("description", "Description"),
    h("h2", "Runs that meet"),
    pair(
      form.choice("concurrency", "If a conflicting run is live", CONCURRENCY, { normally: "error" }),
      form.list("lock", "Locks", { hint: "Runs that name the same lock conflict, across projects too." }),
    ),
    form.choice("unfinished", "If the last instance is unfinished", UNFINISHED),
    h("h2", "The log"),
    pair(
      form.choice("log_sessions", "Keep sessions", LOGGING, { normally: "always" }),
      form.choice("log_steps", "Keep their statements", LOGGING, { normally: "always" }),
      form.choice("log_level", "Log level", ["1", "2", "3", "4", ["5", "5 (all tasks)"]], { normally: "5" }),
      form.text("keep_log_days", "Days of history", { placeholder: "For ever", inputmode: "numeric" }),
    ),
    h("small", "The plan's timeout, exception handler, agent and the like are properties of root_step, under Steps."),
  ];
  pane.show([], draw, ({ path }) => SETTINGS.includes(path[0]));
  pane.element.classList.add("settings");
  fill(panel, pane.element);
  return { reveal: pane.focus };
}
