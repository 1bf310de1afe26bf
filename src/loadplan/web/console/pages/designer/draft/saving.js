// Saving shows the diff first. If the file has changed meanwhile, the two changes are merged.

import { api } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { plural } from "../../../lib/format.js";
import { go } from "../../../lib/router.js";
import { confirm, dialog } from "../../../ui/dialog.js";
import { findingLine, notice, problem } from "../../../ui/states.js";
import { toast } from "../../../ui/toast.js";
import { libraryAddress } from "../addresses.js";
import { diffView } from "../diff.js";
import { forgetDraft } from "./drafts.js";

const CONFLICT = /^(<<<<<<< your draft|>>>>>>> the file)$/m;
const MAX_SHOWN = 5;

export async function save(draft) {
  const check = await draft.checked();
  if (CONFLICT.test(check.text)) {
    return toast("Keep one version between <<<<<<< and >>>>>>> in the text, and remove those marks.", "warning");
  }
  if (draft.isStale && check.stamp) return merge(draft);
  if (!check.diff) return toast("There is nothing to save.", "info");
  const force = check.breaks.length > 0;

  async function onSubmit() {
    const values = { name: draft.name, text: check.text, force };
    try {
      const saved = check.stamp
        ? await api.put(draft.route, { ...values, stamp: check.stamp })
        : await api.post(draft.route, values);
      draft.restart(saved.source);
      toast(`Saved ${saved.source.file}.`);
    } catch (error) {
      draft.checkSoon({ anew: true });
      if ((await draft.checked()).stamp === check.stamp) throw error;
      return "stale";
    }
  }

  const lost = draft.kind === "plan" ? lostComments(draft.source.text, check.text) : [];
  const shownLost = lost.slice(0, MAX_SHOWN).join("\n");
  const body = [
    force && notice("warning", `After this, ${check.breaks.join(", ")} will not run until the mistakes are mended.`),
    check.mistakes.length > 0 && problem({ status: 400, mistakes: check.mistakes }),
    check.warnings.length > 0 && notice("warning", check.warnings.slice(0, MAX_SHOWN).map(findingLine)),
    lost.length > 0 && notice("info", `It removes ${plural(lost.length, "comment")}:`, h("code.lines", shownLost)),
    diffView(check.diff),
  ];
  const submit = force ? "Save with mistakes" : "Save";
  const shown = dialog({ title: `Save ${draft.source.file}`, body, submit, onSubmit, danger: force, wide: true });
  if (!force) shown.main.focus();
  if ((await shown.closed) === "stale") await save(draft);
}

/** The forms show no comments, so nobody sees one go with its step or key. */
function lostComments(before, after) {
  const commentsOf = (text) => text.match(/(?<!\S)#.*/g) ?? [];
  const kept = Map.groupBy(commentsOf(after), (comment) => comment);
  return commentsOf(before).filter((comment) => !kept.get(comment)?.pop());
}

export async function merge(draft) {
  const { text } = await draft.checked();
  const merged = await api.post(`${draft.route}/merge`, { name: draft.name, base: draft.source.text, text });
  const outcome = merged.conflicts
    ? `In ${plural(merged.conflicts, "place")} you changed the same lines. The text will hold both for you to choose.`
    : "Your changes touch other lines, so both can be kept.";
  const body = [
    h("p", "Nothing of yours has been saved. This was done to the file since you opened it:"),
    diffView(merged.diff, "Changes to the file"),
    notice(merged.conflicts ? "warning" : "info", outcome),
  ];
  const title = `${draft.source.file} has changed`;
  if (!(await dialog({ title, body, submit: "Merge into my draft", wide: true }).closed)) return;
  draft.restart(merged.source, [{ text: merged.text }]);
  if (merged.conflicts) draft.dispatchEvent(new Event("conflict"));
  else await save(draft);
}

export async function discard(draft) {
  const text = `Your unsaved changes to ${draft.source.file} will be lost.`;
  if (!(await confirm("Discard your changes?", text, "Discard", { danger: true }))) return;
  const designs = await api.get("/designs");
  if (designs[`${draft.kind}s`].some(({ name }) => name === draft.name)) {
    return draft.restart(await api.get(draft.route, { name: draft.name }));
  }
  forgetDraft(draft.kind, draft.name);
  go(libraryAddress(draft.kind), { replace: true });
}
