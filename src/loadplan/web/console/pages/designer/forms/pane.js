import { fill, h } from "../../../lib/dom.js";
import { Form, showFindings } from "./form.js";

const CONTROLS = "input, select, textarea, button";
const PLACES = "[data-path], [data-chooser]";
const nameOf = ({ dataset }) => dataset.path ?? dataset.chooser;

/**
 * Holds one form at a time, and keeps its findings fresh. `show(path, draw, owns)` has `draw(form)` give the controls
 * for that place; `owns(finding)` can leave out findings that lie below it.
 */
export function formPane(draft, signal, label) {
  const element = h("section.form-pane", { "aria-label": label });
  let isOwn = () => true;
  const placed = (each) =>
    each.file === draft.source.file ? each : { ...each, message: `${each.file}:${each.line}: ${each.message}` };
  const update = () => showFindings(element, draft.findings.filter((each) => each.path && isOwn(each)).map(placed));

  function show(path, draw, owns = () => true) {
    const form = new Form(draft, path, () => keepingPlace(element, () => show(path, draw, owns)));
    const body = form.place([], h(".stack"));
    body.append(...[draw(form)].flat(Infinity).filter(Boolean));
    fill(element, body);
    isOwn = owns;
    update();
  }

  const first = (selector) => element.querySelector(selector);
  const focus = () => (first("[aria-invalid]") ?? first("[data-first]") ?? first(CONTROLS))?.focus();
  draft.addEventListener("change", update, { signal });
  return { element, show, focus };
}

/** Draws again without losing the focus, the open groups or the scroll position. */
function keepingPlace(element, draw) {
  const all = (selector, root = element) => [...(root?.querySelectorAll(selector) ?? [])];
  const place = document.activeElement.closest(PLACES);
  const [focused, top] = [all(CONTROLS, place).indexOf(document.activeElement), element.scrollTop];
  const open = all("details[open] > summary").map((each) => each.textContent);
  draw();
  for (const summary of all("summary")) summary.parentNode.open ||= open.includes(summary.textContent);
  const again = place && all(PLACES).find((each) => nameOf(each) === nameOf(place));
  all(CONTROLS, again ?? null)[focused]?.focus();
  element.scrollTop = top;
}
