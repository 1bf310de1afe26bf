// Keeps pages up to date until their signal aborts. A hidden tab asks for nothing, and catches up when it is shown.

import { api } from "./api.js";
import { href } from "./router.js";

const RETRY_SECONDS = 1;

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

async function untilVisible() {
  if (document.hidden) await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
}

/** Calls `work` every so many seconds, and never twice at once, until it returns false. */
export async function every(seconds, signal, work) {
  for (;;) {
    await sleep(seconds);
    await untilVisible();
    if (signal.aborted) return;
    try {
      if ((await work()) === false) return;
    } catch (error) {
      if (error.status === undefined && !signal.aborted) throw error; // the shell shows a lost connection
    }
  }
}

/** Hands a stream's events to `handlers`, by name. Each stream begins with all there is, so a break loses nothing. */
export async function watch(path, query, signal, handlers) {
  for (;;) {
    await untilVisible();
    if (signal.aborted) return;
    const outcome = await listen(href(`/api${path}`, query), signal, handlers);
    if (outcome === "ended") return;
    if (outcome === "broken") {
      await sleep(RETRY_SECONDS);
      await api.get("/session").catch(() => {}); // a stream does not say why it broke
    }
  }
}

function listen(address, signal, handlers) {
  const [source, listening] = [new EventSource(address), new AbortController()];
  return new Promise((resolve) => {
    const on = (target, name, listener) => target.addEventListener(name, listener, { signal: listening.signal });
    for (const [name, handle] of Object.entries(handlers)) on(source, name, (event) => handle(JSON.parse(event.data)));
    on(source, "end", () => resolve("ended"));
    on(source, "error", () => resolve("broken"));
    on(signal, "abort", () => resolve("ended"));
    on(document, "visibilitychange", () => resolve("hidden"));
  }).finally(() => {
    source.close();
    listening.abort();
  });
}
