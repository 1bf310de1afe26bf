import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { icon } from "./icon.js";
import { statusIcon, tone } from "./status.js";

const SECONDS = 6;
const tray = h(".toasts", { role: "status" });

/** An error stays until it is dismissed. */
export function toast(text, status = "done") {
  const onclick = () => element.remove();
  const dismiss = h("button.button.quiet.square", { "aria-label": "Dismiss", onclick }, icon("close"));
  const element = h(".toast", { class: tone(status) }, statusIcon(status), h("span", text), dismiss);
  if (!tray.isConnected) document.body.append(tray);
  tray.append(element);
  if (status !== "error") setTimeout(onclick, SECONDS * 1000);
}

export function toastError(error) {
  if (error.name === "AbortError") return;
  if (error.status === undefined) console.error(error);
  toast(sentence(error.message), "error");
}
