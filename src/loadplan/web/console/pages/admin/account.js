// One's own password and tokens, for every role.

import { api, ApiError } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { me } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { dialog } from "../../ui/dialog.js";
import { field, input, valuesOf } from "../../ui/field.js";
import { pageHead, section } from "../../ui/page.js";
import { toast } from "../../ui/toast.js";
import { newPassword } from "./credentials.js";
import { drawTokens } from "./tokens.js";

export default async function ({ root, signal }) {
  const tokens = h(".stack");
  await drawTokens(tokens, signal);
  fill(
    root,
    pageHead("Account", { beside: h("span.muted", `${me.user}, with the role ${me.role}`) }),
    section("Password", h(".row", button("Change password…", changePassword))),
    section("Your tokens", tokens),
  );
}

async function changePassword() {
  const old = input({ name: "old_password", type: "password", autocomplete: "current-password" });
  const again = input({ type: "password", autocomplete: "new-password", required: true });
  const body = [
    field("Present password", old, "Leave it empty if you have none yet."),
    newPassword("New password", "It signs you out of all other browsers."),
    field("Once more", again),
  ];

  function onSubmit(form) {
    const values = valuesOf(form);
    if (values.password !== again.value) throw new ApiError(400, { error: "the two new passwords differ." });
    return api.put("/me/password", values, { mayAsk: false }); // a wrong password is a 401 too
  }

  if (await dialog({ title: "Change your password", body, submit: "Change", onSubmit }).closed) {
    toast("Your password is changed.");
  }
}
