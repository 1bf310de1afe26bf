import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { day } from "../../lib/format.js";
import { go, href } from "../../lib/router.js";
import { me } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { dialog } from "../../ui/dialog.js";
import { field, input, radios, valuesOf } from "../../ui/field.js";
import { menu } from "../../ui/menu.js";
import { newPassword, showSecret } from "./credentials.js";
import { actionsColumn, records } from "./records.js";

const RIGHTS = {
  viewer: "Reads plans, runs and logs",
  operator: "Also starts, stops, restarts, enables and tests",
  designer: "Also changes files and versions. Scripts run under the server's account.",
  admin: "Also manages users and tokens, and reads the audit trail",
};

function roles(chosen) {
  const choices = Object.entries(RIGHTS).map(([role, hint]) => [role, role, hint]);
  return h(".stack", { role: "radiogroup", "aria-label": "Role" }, radios("role", choices, chosen));
}

export async function drawUsers(panel, signal) {
  const list = h("div");
  const update = async () => fill(list, records(columns, await api.get("/users", {}, { signal }), { label: "Users" }));

  /** A change to oneself may take the page's role or session away, so then all is loaded again. */
  async function ask(name, title, submit, body, send, danger) {
    if (!(await dialog({ title, submit, body, danger, onSubmit: (form) => send(valuesOf(form)) }).closed)) return;
    if (name === me.user) location.reload();
    else await update();
  }

  function add() {
    const name = field("Name", input({ name: "name", required: true, autocapitalize: "none" }));
    const password = newPassword("Password", "Without one, the user gets in by a link or a token.", false);
    const send = (values) => api.post("/users", { ...values, password: values.password || null });
    return ask(null, "New user", "Add", [name, roles("viewer"), password], send);
  }

  async function link(user) {
    const address = await api.post("/users/link", { user, url: location.origin + href("") });
    await showSecret(`A sign-in link for ${user}`, "Link", address, "It works once, within 15 minutes.");
  }

  function items({ name, role }) {
    const send = (values) => api.patch("/users", { name, ...values });
    const change = (title, body) => ask(name, title, "Change", body, send);
    const password = () => newPassword("New password", "It signs the user out of every browser.");
    const loss = () => h("p", "The user's tokens and sessions end at once. The audit trail keeps the name.");
    const remove = () => ask(name, `Remove ${name}?`, "Remove", loss(), () => api.delete("/users", { name }), true);
    return [
      { label: "Change role…", action: () => change(`The role of ${name}`, roles(role)) },
      { label: "Set password…", action: () => change(`The password of ${name}`, password()) },
      { label: "Make a sign-in link", action: () => link(name) },
      { label: "Show in the audit trail", action: () => go(href("/admin", { tab: "audit", actor: name })) },
      "-",
      { label: "Remove…", danger: true, action: remove },
    ];
  }

  const columns = [
    { title: "User", cell: ({ name }) => [name, " ", name === me.user && h("span.tag", "you")] },
    { title: "Role", cell: ({ role }) => role },
    { title: "Signs in by", cell: (user) => (user.has_password ? "Password" : "Link or token only") },
    { title: "Added", class: "nowrap", cell: (user) => day(user.added_at) },
    actionsColumn((user) => menu("Manage", () => items(user), { "aria-label": `Manage ${user.name}` })),
  ];
  await update();
  fill(panel, h(".row", button("New user…", add, { icon: "plus" })), list);
}
