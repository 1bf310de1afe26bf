// Says when the server is out of reach, and keeps trying it.

import { api, hooks } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { clock, now } from "../lib/format.js";
import { every } from "../lib/live.js";
import { icon } from "../ui/icon.js";

export const banner = h(".banner.warn", { role: "status" });
let outage = null;

hooks.reached = (isReached) => {
  if (isReached && outage) {
    outage.abort();
    outage = null;
    fill(banner).dispatchEvent(new Event("reconnect"));
  } else if (!isReached && !outage) {
    outage = new AbortController();
    fill(banner, icon("warning"), `No connection since ${clock(now())}, so this may be out of date. Trying again…`);
    every(1, outage.signal, () => api.get("/session", {}, { mayAsk: false }));
  }
};

export function onReconnect(action, signal) {
  banner.addEventListener("reconnect", action, { signal, once: true });
}
