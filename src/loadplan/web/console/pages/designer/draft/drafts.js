// Unsaved drafts outlast their page. They also outlast a reload, in the tab's own storage, though not their undo.

import { api } from "../../../lib/api.js";
import { may, me } from "../../../lib/user.js";
import { Draft } from "./draft.js";

const drafts = new Map();
const prefix = () => `loadplan.draft ${me.user} `;
const keyOf = (kind, name) => `${prefix()}${kind} ${name}`;

export const hasDraft = (kind, name) => Boolean(drafts.get(keyOf(kind, name))?.isDirty || stored(keyOf(kind, name)));
const stored = (key) => may("designer") && sessionStorage.getItem(key);

export async function openDraft(kind, name, signal) {
  const key = keyOf(kind, name);
  if (drafts.get(key)?.isDirty) {
    drafts.get(key).checkSoon({ anew: true });
  } else if (stored(key)) {
    const { source, text, edits } = JSON.parse(stored(key));
    drafts.set(key, new Draft(kind, source, edits.length ? [{ text }, { edits }] : [{ text }]));
  } else {
    drafts.set(key, new Draft(kind, await read(kind, name, signal)));
  }
  const draft = drafts.get(key);
  draft.addEventListener("change", forgetIfClean);
  return draft;
}

async function read(kind, name, signal) {
  if (may("designer")) return api.get(`/designs/${kind}`, { name }, { signal });
  const view = await api.get("/designs/plan/view", { name }, { signal });
  return { ...view, read_only: `changes take the role designer, and yours is ${me.role}. Secrets are shown as ***` };
}

function forgetIfClean({ target: draft }) {
  if (!draft.isDirty) sessionStorage.removeItem(keyOf(draft.kind, draft.name));
}

export function forgetDraft(kind, name) {
  drafts.delete(keyOf(kind, name));
  sessionStorage.removeItem(keyOf(kind, name));
}

const unsaved = () => [...drafts].filter(([, draft]) => draft.isDirty);

function store() {
  for (const [key, draft] of unsaved()) {
    const source = { ...draft.source, document: undefined };
    sessionStorage.setItem(key, JSON.stringify({ source, ...draft.pending() }));
  }
}

document.addEventListener("visibilitychange", store); // a browser unloads a hidden tab without a word
addEventListener("beforeunload", (event) => {
  if (unsaved().length || Object.keys(sessionStorage).some((key) => key.startsWith(prefix()))) event.preventDefault();
  store(); // last, since the storage may be full
});
