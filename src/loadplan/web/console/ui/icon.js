// Line drawings on a grid of 16. They are decoration: what they mean is also said in words.

import { svg } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const PATHS = {
  done: `${RING}M5.3 8.2l1.9 1.9l3.5-3.9`,
  error: "M5.4 1.8h5.2l3.6 3.6v5.2l-3.6 3.6H5.4l-3.6-3.6V5.4zM5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  running: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25M8 7a1 1 0 1 0 0 2a1 1 0 1 0 0-2",
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  queued: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  blocked: `${RING}M3.7 3.7l8.6 8.6`,
  skipped: "M3.5 4l4 4l-4 4M8.5 4l4 4l-4 4",
  not_run: `${RING}M5.5 8h5`,
  previous: "M1.5 8.5l3 3l6-7M8 11l.5.5l6-7",
  info: `${RING}M8 7.5V11M8 5v.1`,
  play: "M4.5 2.8v10.4L13 8z",
  stop: "M3.5 3.5h9v9h-9z",
  restart: "M2.6 9a5.5 5.5 0 1 0 1.2-4.6L2.3 6M2.3 2.5V6h3.5",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  right: "M6 4l4 4l-4 4",
  down: "M4 6l4 4l4-4",
  more: "M3 7.5v1M8 7.5v1M13 7.5v1",
  download: "M8 2v8M4.5 7L8 10.5L11.5 7M2.5 13.5h11",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  user: "M8 2.5a2.6 2.6 0 1 0 0 5.2a2.6 2.6 0 1 0 0-5.2M2.8 13.5c.6-4.4 9.8-4.4 10.4 0",
  serial: "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4v.1M2.5 8v.1M2.5 12v.1",
  parallel: "M4 3v10M8 3v10M12 3v10",
  graph: "M1.5 6.5h3v3h-3zM11.5 2h3v3h-3zM11.5 11h3v3h-3zM4.5 8l7-4.5M4.5 8l7 4.5",
  case: "M8 2l6 6l-6 6l-6-6z",
  branch: "M4 2.5V9h8.5M10 6.5L12.5 9L10 11.5",
  file: "M3.5 2h6l3 3v9h-9zM9.5 2v3h3",
  bolt: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
}
