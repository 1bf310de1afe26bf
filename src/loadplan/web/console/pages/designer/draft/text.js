// A draft as text, with line numbers that mark the findings.

import { fill, h } from "../../../lib/dom.js";

const BURST = 2000; // milliseconds of rest that end one step of undo

export function textEditor(draft, signal) {
  const [numbers, marks] = [h("pre"), h("div")];
  const gutter = h(".gutter", { "aria-hidden": true }, numbers, marks);
  const area = h("textarea.mono", {
    "aria-label": draft.source.file,
    value: draft.state.text,
    readonly: Boolean(draft.source.read_only),
    spellcheck: "false",
    autocapitalize: "none",
    wrap: "off",
    oninput,
    onkeydown,
    onscroll: () => (gutter.style.translate = `0 ${-area.scrollTop}px`),
  });
  let group, typedAt = -Infinity, count = 0;

  function oninput({ timeStamp }) {
    if (timeStamp - typedAt > BURST) group = Symbol();
    typedAt = timeStamp;
    draft.type(area.value, group);
  }

  /** A new line keeps its indentation. Tab is left to move the focus. */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing || area.readOnly) return;
    const before = area.value.slice(0, area.selectionStart);
    const [indent] = before.slice(before.lastIndexOf("\n") + 1).match(/^[ \t]*/);
    if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault(); // which the browser can undo
  }

  function update() {
    const lines = area.value.split("\n").length;
    if (lines !== count) fill(numbers, Array.from({ length: (count = lines) }, (_, index) => index + 1).join("\n"));
    const own = draft.findings.filter(({ file }) => file === draft.source.file);
    const mark = ({ line, message, isWarning }) =>
      h("span", { class: isWarning ? "warn" : "bad", title: message, style: { "--line-number": line } }, "●");
    fill(marks, own.map(mark));
  }

  function goTo(line) {
    const lines = area.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    area.focus();
    area.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    area.scrollTop = (line - 4) * parseFloat(getComputedStyle(area).lineHeight);
  }

  draft.addEventListener("change", update, { signal });
  update();
  return { element: h(".text-editor", gutter, area), goTo };
}
