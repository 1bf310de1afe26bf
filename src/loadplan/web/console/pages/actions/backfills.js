// Stop, resume and abandon a backfill.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { may } from "../../lib/user.js";
import { button } from "../../ui/button.js";
import { confirm } from "../../ui/dialog.js";

export function backfillButtons({ backfill, state, remaining }) {
  const left = plural(remaining, "date");
  const action = (verb, text) => {
    const onSubmit = () => api.post(`/backfills/${verb.toLowerCase()}`, { backfill });
    return button(`${verb}…`, () => confirm(`${verb} backfill ${backfill}`, text, verb, { onSubmit }));
  };
  if (!may("operator")) return false;
  if (state === "running") return action("Stop", "The date under way finishes, and no further date starts.");
  return h(
    ".row",
    action("Resume", `It has ${left} left. A date that failed is restarted first.`),
    action("Abandon", `It will not load the ${left} that it has left. A failed instance stays unfinished.`),
  );
}
