import { day } from "../../lib/format.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const WEEKDAY = new Intl.DateTimeFormat("en-US", { weekday: "short", timeZone: "UTC" });
const weekday = (date) => WEEKDAY.format(new Date(date));

/** A fire time as its schedule's own clock shows it: "Mon 2027-03-01 02:30". */
export const wallClock = (at) =>
  `${weekday(at.slice(0, 10))} ${at.slice(0, 10)} ${at.slice(11, 19).replace(/:00$/, "")}`;

/** In the browser's zone: "Mon 1". */
export const shortDay = (moment) => `${weekday(day(moment))} ${Number(day(moment).slice(8))}`;
