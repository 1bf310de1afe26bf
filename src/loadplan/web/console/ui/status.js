// A status has a shape and a word as well as a colour.

import { h } from "../lib/dom.js";
import { label } from "../lib/format.js";
import { icon } from "./icon.js";

const LOOKS = {
  done: ["good", "done"],
  done_previously: ["good", "previous", "Done in previous run"],
  warning: ["warn", "warning"],
  error: ["bad", "error"],
  running: ["busy", "running"],
  queued: ["busy", "queued"],
  waiting: ["idle", "clock"],
  blocked: ["warn", "blocked"],
  skipped: ["idle", "skipped"],
  rolled_back: ["idle", "restart"],
  unknown: ["warn", "warning"],
  not_run: ["idle", "not_run"],
};

const look = (status) => LOOKS[status] ?? ["idle", "info"];
export const statusName = (status) => look(status)[2] ?? label(status);
export const statusIcon = (status) => icon(look(status)[1]);

/** The class that sets --tone and --tint. */
export const tone = (status) => look(status)[0];

/** Other states borrow a look: `badge("done", "Connected")`. */
export function badge(status, text = statusName(status)) {
  return h("span.status", { class: tone(status), "data-status": status }, statusIcon(status), h("span", text));
}
