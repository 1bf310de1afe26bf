// Typing a new password, and showing a secret that is told once.

import { h } from "../../lib/dom.js";
import { button } from "../../ui/button.js";
import { dialog } from "../../ui/dialog.js";
import { field, input } from "../../ui/field.js";

export function newPassword(label, hint, required = true) {
  const attributes = { name: "password", type: "password", autocomplete: "new-password", minlength: 10, required };
  return field(label, input(attributes), `10 characters or more. ${hint}`);
}

export function showSecret(title, label, secret, advice) {
  const control = input({ value: secret, readonly: true, class: "mono", onfocus: () => control.select() });
  const said = h("small", { role: "status" });

  function copy() {
    control.select();
    said.textContent = document.execCommand("copy") ? "Copied." : "Press Ctrl+C."; // also without HTTPS
  }

  const body = [field(label, control, advice), h(".row", button("Copy", copy, { icon: "copy" }), said)];
  return dialog({ title, body, cancel: "Done", wide: true }).closed;
}
