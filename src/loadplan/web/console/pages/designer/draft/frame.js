// What the editors of plans and scenarios share: the head, the notices under it, the list of findings, and the keys.

import { h, patch } from "../../../lib/dom.js";
import { plural, sentence } from "../../../lib/format.js";
import { button } from "../../../ui/button.js";
import { menu } from "../../../ui/menu.js";
import { pageHead } from "../../../ui/page.js";
import { notice } from "../../../ui/states.js";
import { badge, statusIcon, tone } from "../../../ui/status.js";
import { onReconnect } from "../../../shell/connection.js";
import { libraryAddress } from "../addresses.js";
import { discard, merge, save } from "./saving.js";

const MAX_FINDINGS = 100;

export const statusOf = (finding) => (finding.isWarning ? "warning" : "error");

/** `actions` are more buttons, `items()` more entries of the menu, and `reveal(finding)` goes to a finding's place. */
export function editorFrame(draft, signal, { actions, items, reveal }) {
  const canEdit = !draft.source.read_only;
  const [state, notices] = [h(".row.draft-state", { role: "status" }), h(".stack.trouble")];
  const findings = h("section.findings.trouble", { "aria-label": "Checks" });
  const undo = button("Undo", () => draft.undo(), { kind: "quiet", title: "Ctrl+Z" });
  const redo = button("Redo", () => draft.redo(), { kind: "quiet", title: "Ctrl+Shift+Z" });
  const saver = button("Save…", () => save(draft), { kind: "primary", title: "Ctrl+S" });
  const discarding = () => ({ label: "Discard changes…", disabled: !draft.isDirty, action: () => discard(draft) });
  const more = menu("More", () => [canEdit && discarding(), ...items()], { icon: "more", iconOnly: true });
  const head = pageHead(draft.name, {
    trail: [[`${sentence(draft.kind)}s`, libraryAddress(draft.kind)]],
    beside: state,
    actions: [canEdit && [undo, redo, saver], actions, more],
  });

  function update() {
    [undo.disabled, redo.disabled, saver.disabled] = [!draft.canUndo, !draft.canRedo, !draft.isDirty];
    patch(state, canEdit ? [h("span.tag", draft.isDirty ? "Unsaved changes" : "Saved"), verdict(draft)] : []);
    patch(notices, noticeOf(draft));
    patch(findings, draft.findings.slice(0, MAX_FINDINGS).map(row));
  }

  function row(finding) {
    const attributes = { type: "button", class: tone(statusOf(finding)), onclick: () => reveal(finding) };
    return h(
      "button.finding",
      { ...attributes, "data-key": JSON.stringify(finding) },
      statusIcon(statusOf(finding)),
      h("code", `${finding.file}:${finding.line}`),
      h("span", finding.message),
    );
  }

  function onkeydown(event) {
    if (!(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]")) return;
    const key = event.key.toLowerCase();
    const isTyping = event.target.matches("input[type=text], input[type=search], textarea"); // they undo by themselves
    if (key === "s") saver.click();
    else if (key === "y" && !isTyping) draft.redo();
    else if (key === "z" && !isTyping) draft[event.shiftKey ? "redo" : "undo"]();
    else return;
    event.preventDefault();
  }

  draft.addEventListener("change", update, { signal });
  draft.addEventListener("change", () => draft.trouble && onReconnect(() => draft.checkSoon(), signal), { signal });
  if (canEdit) addEventListener("keydown", onkeydown, { signal });
  addEventListener("focus", () => draft.checkSoon({ anew: true }), { signal }); // back from an editor, or from git
  update();
  return { head: [head, notices], findings };
}

function verdict({ state, findings, trouble }) {
  if (!state.check) return trouble ? badge("warning", "Not checked") : badge("waiting", "Checking…");
  if (state.check.mistakes.length) return badge("error", plural(state.check.mistakes.length, "mistake"));
  return findings.length ? badge("warning", plural(findings.length, "warning")) : badge("done", "No mistakes");
}

function noticeOf(draft) {
  const { file, read_only: why } = draft.source;
  const offer = (text, ...rest) => notice("warning", h(".row", h("span", text), rest.length > 0 && button(...rest)));
  if (why) return notice("info", h("p", `Read-only: ${why}.`));
  if (draft.trouble) return offer(`Not checked: ${draft.trouble.message}`, "Check again", () => draft.checked());
  if (!draft.isStale) return null;
  if (!draft.state.check.stamp) return offer(`${file} has been deleted or renamed. Saving writes it anew.`);
  return offer(`${file} has changed since you opened it.`, "See the change…", () => merge(draft));
}
