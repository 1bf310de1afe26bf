// The editor of a scenario. Only SQL scripts can be changed; the others are shown.

import { fill, h } from "../../lib/dom.js";
import { go, href } from "../../lib/router.js";
import { may, me } from "../../lib/user.js";
import { pageHead } from "../../ui/page.js";
import { empty } from "../../ui/states.js";
import { libraryAddress } from "./addresses.js";
import { openDraft } from "./draft/drafts.js";
import { editorFrame } from "./draft/frame.js";
import { textEditor } from "./draft/text.js";
import { deleteScenario } from "./files.js";

export async function scenarioEditor(root, name, signal) {
  if (!may("designer")) {
    const advice = `Nothing in it is masked, and your role is ${me.role}. Each session shows the code that it ran.`;
    const head = pageHead(name, { trail: [["Scenarios", libraryAddress("scenario")]] });
    return fill(root, head, empty("A scenario's file takes the role designer", advice));
  }
  const draft = await openDraft("scenario", name, signal);
  const panel = h(".panel");
  let editor, leaving;

  function draw() {
    leaving?.abort();
    leaving = new AbortController();
    editor = textEditor(draft, AbortSignal.any([signal, leaving.signal]));
    fill(panel, editor.element);
  }

  const items = () => [
    { label: "Executions by itself", action: () => go(href("/executions", { plan: name })) },
    !draft.source.read_only && { label: "Delete…", danger: true, action: () => deleteScenario(name) },
  ];
  const reveal = ({ file, line }) => file === draft.source.file && editor.goTo(line);
  const frame = editorFrame(draft, signal, { items, reveal });
  draft.addEventListener("jump", draw, { signal });
  draw();
  root.classList.add("fills", "editor");
  fill(root, frame.head, panel, frame.findings);
}
