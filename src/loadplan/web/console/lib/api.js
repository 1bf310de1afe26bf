// Calls to the HTTP API, by their paths under /api.

import { setServerTime } from "./format.js";
import { href } from "./router.js";

/** `status` is 0 if the server did not answer. */
export class ApiError extends Error {
  constructor(status, { error, mistakes = [] }) {
    super(error);
    Object.assign(this, { status, mistakes });
  }
}

/** The shell's: `signIn` resolves once the user has a session again, and `reached` hears how each call went. */
export const hooks = { signIn: null, reached() {} };

/** `options` are `signal`, `headers`, and `mayAsk: false` to have a 401 thrown rather than ask for the password. */
async function call(method, path, values = {}, { mayAsk = true, headers, signal } = {}) {
  const inQuery = method === "GET" || method === "DELETE";
  const request = { method, signal, headers: { "Content-Type": "application/json", ...headers } };
  let response, answer;
  try {
    const body = inQuery ? null : JSON.stringify(values);
    response = await fetch(href(`/api${path}`, inQuery ? values : {}), { ...request, body });
    setServerTime(response.headers.get("Date"));
    answer = response.status === 204 ? null : await response.json();
  } catch {
    signal?.throwIfAborted();
    hooks.reached(false);
    throw new ApiError(0, { error: "the server does not answer. Check that 'loadplan serve' is running." });
  }
  hooks.reached(response.status !== 503);
  if (response.status === 401 && mayAsk) {
    await hooks.signIn();
    return call(method, path, values, { headers, signal });
  }
  if (!response.ok) throw new ApiError(response.status, answer);
  return answer;
}

export const api = {
  get: (...rest) => call("GET", ...rest),
  post: (...rest) => call("POST", ...rest),
  put: (...rest) => call("PUT", ...rest),
  patch: (...rest) => call("PATCH", ...rest),
  delete: (...rest) => call("DELETE", ...rest),
};
