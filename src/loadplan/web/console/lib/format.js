// Numbers and times as text. A moment is ISO 8601 text, or seconds since 1970. Null gives "".

const NUMBER = new Intl.NumberFormat("en-US");
const two = (number) => String(number).padStart(2, "0");

let drift = 0;

/** By the server's clock, or a running step's duration would be off by whatever the browser's is. */
export const now = () => Date.now() / 1000 + drift;

/** From an answer's Date header, which is too coarse to tell a small difference. */
export function setServerTime(date) {
  const ahead = (Date.parse(date) - Date.now()) / 1000;
  drift = Math.abs(ahead) > 5 ? ahead : 0;
}

export const seconds = (moment) => (typeof moment === "string" ? Date.parse(moment) / 1000 : moment);
export const number = (value) => (value == null ? "" : NUMBER.format(value));
export const plural = (count, word) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;
export const label = (name) => sentence(name.replaceAll("_", " "));

/** With a capital, unless it begins with a path or the like. */
export const sentence = (text) => text.replace(/^\p{Ll}(?=[\p{L}-]*(?:[ ,]|$))/u, (first) => first.toUpperCase());

/** What a program wrote to a terminal: without colours, and with each state of a progress bar on its own line. */
export const printed = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/\r(?=[^\r\n])/g, "\n");

/** In the browser's time zone, as are `clock` and `dateTime`. */
export function day(moment) {
  const date = new Date(seconds(moment) * 1000);
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`;
}

export function clock(moment) {
  const date = new Date(seconds(moment) * 1000);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":");
}

export const dateTime = (moment) => (moment == null ? "" : `${day(moment)} ${clock(moment)}`);

/** Without the date if that is today's, or the one of `near`. */
export function time(moment, near = now()) {
  return moment != null && day(moment) === day(near) ? clock(moment) : dateTime(moment);
}

export function duration(length) {
  if (length == null) return "";
  if (length < 0.9995) return `${Math.round(Math.max(length, 0) * 1000)} ms`;
  if (length < 59.95) return `${length.toFixed(1).replace(".0", "")} s`;
  const whole = Math.round(length);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${two(whole % 60)} s`;
  return `${Math.floor(whole / 3600)} h ${two(Math.floor(whole / 60) % 60)} min`;
}

/** How long something took, or has taken so far. */
export const elapsed = (start, end) => (start == null ? null : (seconds(end) ?? now()) - seconds(start));

/** "5 min ago", or "in 3 h". */
export function relative(moment) {
  const ahead = seconds(moment) - now();
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => Math.abs(ahead) >= size) ?? [];
  if (!size) return ahead > 1 ? "within a minute" : "just now";
  const amount = `${Math.round(Math.abs(ahead) / size)} ${unit}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}
