import { fill } from "../../lib/dom.js";
import { problem } from "../../ui/states.js";

/** Gives a function that fills `element` with what a promise yields, unless a later one has been given to it since. */
export function showingLatest(element) {
  let latest;
  return async (promise) => {
    latest = promise;
    const content = await promise.catch((error) => error.name !== "AbortError" && problem(error));
    if (promise === latest) fill(element, content);
  };
}
