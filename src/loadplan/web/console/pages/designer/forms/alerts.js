import { h } from "../../../lib/dom.js";
import { label } from "../../../lib/format.js";
import { checkbox } from "../../../ui/field.js";
import { insert, isMap, listOf, set } from "../draft/document.js";
import { collection } from "./collection.js";
import { isWrittenOut } from "./form.js";

const KINDS = {
  error: "A run fails or is stopped.",
  warning: "A run ends with a failure ignored or tolerated.",
  late: "A schedule's deadline passes, or is forecast to.",
  missed: "Fire times passed while no scheduler ran.",
  refused: "A schedule cannot start its run.",
  lost: "A run's process has died.",
};

// An entry is a URL, or a map of `to` and `when`.
const urlOf = (entry) => (isMap(entry) ? entry.to : entry) ?? "";
const kindsOf = (entry) => (entry?.when ? listOf(entry.when).map((each) => each.toLowerCase()) : Object.keys(KINDS));

function describe(entry) {
  const url = String(urlOf(entry));
  const title = isWrittenOut(url) ? `${url.match(/^\w+:\/\//) ?? ""}***` : url || "Nobody yet";
  return [title, entry?.when ? kindsOf(entry).join(", ") || "no alerts" : "all alerts"];
}

export function alertsTab(panel, signal, { draft }) {
  function draw(form) {
    const toggle = (kind) => ({ target }) => {
      const isWanted = (each) => (each === kind ? target.checked : kindsOf(form.get([])).includes(each));
      form.recast("when", (entry) => {
        const when = [...new Set([...kindsOf(entry), ...Object.keys(KINDS)])].filter(isWanted);
        if (String(when) === String(kindsOf(entry))) return [];
        return [set(form.path, { ...(isMap(entry) && entry), to: urlOf(entry), when })];
      });
    };
    const box = ([kind, hint]) => {
      const checked = kindsOf(form.get([])).includes(kind);
      return checkbox(label(kind), { checked, disabled: form.disabled, onchange: toggle(kind) }, hint);
    };
    const hint = "An Apprise URL: mail, Slack, Teams, PagerDuty… It is a secret, so write it as ${env.NAME}.";
    return [
      form.text(isMap(form.get([])) ? "to" : [], "Send to", { hint, keep: true, secret: true, "data-first": true }),
      form.place("when", h("fieldset.stack", h("legend", "When"), Object.entries(KINDS).map(box))),
    ];
  }

  function add() {
    const index = listOf(draft.document.notify).length;
    draft.edit(() => [insert(["notify", index], { to: "${env.ALERT_URL}" })]);
    return index;
  }

  return collection(panel, signal, draft, {
    key: "notify",
    noun: "recipient",
    advice: "Those in loadplan.yaml hear of every plan. Add one here for this plan alone.",
    describe,
    draw,
    add,
  });
}
