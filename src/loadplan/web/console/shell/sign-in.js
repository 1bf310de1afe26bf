// Signing in happens at the address that was asked for, so there is nowhere to return to.

import { api, hooks } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { currentPath, href } from "../lib/router.js";
import { me } from "../lib/user.js";
import { button } from "../ui/button.js";
import { dialog } from "../ui/dialog.js";
import { field, input, valuesOf } from "../ui/field.js";
import { problem } from "../ui/states.js";

const openSession = (values) => api.post("/session", values, { mayAsk: false });

export const logo = () => h("img.logo", { src: import.meta.resolve("../logo.svg"), alt: "" });

/** Resolves once somebody is signed in. */
export async function enter() {
  const link = currentPath() === "/sign-in" && location.hash.slice(1);
  if (currentPath() === "/sign-in") history.replaceState(null, "", href("/"));
  try {
    Object.assign(me, await (link ? openSession({ link }) : api.get("/session", {}, { mayAsk: false })));
  } catch (error) {
    Object.assign(me, await showForm((link || error.status !== 401) && problem(error)));
  }
}

function fields() {
  const user = input({ name: "user", autocomplete: "username", autocapitalize: "none", required: true });
  user.value = me.user ?? "";
  const password = input({ name: "password", type: "password", autocomplete: "current-password", required: true });
  (me.user ? password : user).autofocus = true;
  const hint = h("small", "No password? Type ", h("code", "loadplan users link"), " on the server's machine.");
  return [field("User", user), field("Password", password), hint];
}

function showForm(firstTrouble) {
  document.title = "Sign in · loadplan";
  return new Promise((resolve) => {
    async function onsubmit(event) {
      event.preventDefault();
      await openSession(valuesOf(form)).then(resolve, (error) => fill(trouble, problem(error)));
      form.password.value = "";
    }
    const trouble = h(".trouble", firstTrouble);
    const submit = button("Sign in", null, { type: "submit", kind: "primary" });
    const form = h("form.card.stack", { onsubmit }, h("h1.row", logo(), "loadplan"), trouble, fields(), submit);
    fill(document.body, h("main.sign-in", form));
    form.user.focus();
  });
}

let asking = null;

// Over the page, so that nothing on it is lost.
hooks.signIn = () => {
  asking ??= dialog({
    title: "Your session has ended",
    body: [h("p", "Sign in to carry on where you were."), fields()],
    submit: "Sign in",
    cancel: null,
    onSubmit: (form) => openSession(valuesOf(form)),
  }).closed.then(async (caller) => {
    asking = null;
    if (!caller || (caller.user === me.user && caller.role === me.role)) return;
    location.reload();
    await new Promise(() => {}); // what one user began is not sent in another's name
  });
  return asking;
};

export async function signOut() {
  await api.delete("/session", {}, { mayAsk: false }).catch((error) => error.status === 401 || Promise.reject(error));
  location.assign(href("/"));
}
