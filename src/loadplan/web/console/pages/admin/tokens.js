import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { day, now, relative, seconds } from "../../lib/format.js";
import { may, ROLES } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { confirm, dialog } from "../../ui/dialog.js";
import { field, input, select, valuesOf } from "../../ui/field.js";
import { empty } from "../../ui/states.js";
import { badge } from "../../ui/status.js";
import { showSecret } from "./credentials.js";
import { actionsColumn, records } from "./records.js";

/** One's own tokens, or with `ofAll` those of every user. */
export async function drawTokens(panel, signal, { ofAll } = {}) {
  const [route, list] = [ofAll ? "/tokens" : "/me/tokens", h("div")];

  async function add() {
    const users = ofAll && (await api.get("/users")).map(({ name }) => name);
    const body = [
      users && field("User", select(users, { name: "user" })),
      field("Label", input({ name: "label" }), "What it is for, such as: nightly trigger"),
      h(
        ".fields",
        field("Role", select([["", "The user's"], ...ROLES.filter(may)], { name: "role" }), "At most the user's"),
        field("Days", input({ name: "days", type: "number", min: 1, value: 90 }), "Empty: it never ends"),
      ),
    ];
    function onSubmit(form) {
      const values = valuesOf(form);
      return api.post(route, { ...values, role: values.role || null, days: Number(values.days) || null });
    }
    const made = await dialog({ title: "New token", body, submit: "Make token", onSubmit }).closed;
    if (!made) return;
    const advice = "It cannot be shown again. Put it in LOADPLAN_TOKEN, or send it as a bearer token.";
    await Promise.all([showSecret(`Token ${made.id} of ${made.user}`, "Token", made.token, advice), update()]);
  }

  async function revoke({ id }) {
    const text = "Whatever uses it is refused at once.";
    if (!(await confirm(`Revoke token ${id}?`, text, "Revoke", { danger: true }))) return;
    await api.delete(route, { id });
    await update();
  }

  const columns = [
    { title: "Token", cell: ({ id, label }) => [label || "No label", h("small", ` no. ${id}`)] },
    ofAll && { title: "User", cell: ({ user }) => user },
    { title: "Role", cell: ({ role }) => role },
    { title: "Made", class: "nowrap", cell: (token) => day(token.added_at) },
    { title: "Ends", class: "nowrap", cell: ({ expires_at: end }) => ending(end) },
    actionsColumn((token) => button("Revoke…", () => revoke(token), { kind: "quiet" })),
  ].filter(Boolean);

  async function update() {
    const tokens = await api.get(route, {}, { signal });
    const advice = "A token lets a script, another scheduler or the command line use this server.";
    fill(list, tokens.length ? records(columns, tokens, { label: "Tokens" }) : empty("There are no tokens", advice));
  }

  await update();
  fill(panel, h(".row", button("New token…", add, { icon: "plus" })), list);
}

function ending(end) {
  if (!end) return "Never";
  return seconds(end) < now() ? badge("not_run", "Ended") : [day(end), " ", h("small", relative(end))];
}
