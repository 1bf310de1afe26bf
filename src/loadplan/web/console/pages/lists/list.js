// A page with filters and a table that is read a part at a time, and kept up to date.

import { api } from "../../lib/api.js";
import { fill, h, patch } from "../../lib/dom.js";
import { every, watch } from "../../lib/live.js";
import { currentQuery, setQuery } from "../../lib/router.js";
import { button } from "../../ui/button.js";
import { pageHead } from "../../ui/page.js";
import { empty, problem } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { filterBar } from "./filters.js";

const LIVE_SECONDS = 5;

/**
 * `list` has the `title`, the API's `path`, the answer's field of `rows` and the argument that is its `cursor`; the
 * `filters`, `columns` and a row's `key`; what to say if there is `nothing`; and optionally `actions(filters)` and
 * `above(answer, filters)`. With `followsSteps`, it changes while a run goes on, not only when one starts or ends.
 */
export async function showList({ root, signal }, list) {
  const results = h(".stack");
  const filters = filterBar(list.filters, signal, () => turnTo(null));
  let latest, shown;

  async function load() {
    const place = currentQuery()[list.cursor];
    const values = { ...filters.values(), [list.cursor]: place, limit: list.limit };
    const mine = (latest = api.get(list.path, values, { signal }).then((answer) => () => draw(answer, place), failed));
    const content = await mine;
    if (mine === latest && content) patch(results, (shown = content)());
  }

  function failed(error) {
    const isShown = error.status === 0 && results.querySelector("table"); // the shell says that it is out of date
    return signal.aborted || isShown ? null : () => problem(error);
  }

  async function turnTo(place) {
    setQuery({ [list.cursor]: place }, { push: place !== null });
    await load();
    root.parentElement?.scrollTo(0, 0);
  }

  function draw(answer, place) {
    const rows = answer[list.rows];
    const none = filters.isFiltered() ? ["Nothing matches these filters", "Widen or clear them."] : list.nothing;
    const first = place && button("First page", () => turnTo(null));
    const next = answer.next && button("Next page", () => turnTo(answer.next), { "data-key": answer.next });
    return [
      list.above?.(answer, filters),
      rows.length ? table(list.columns, rows, { label: list.title, key: list.key, stacked: true }) : empty(...none),
      h(".row", first, next),
    ];
  }

  await load();
  fill(root, pageHead(list.title, { actions: list.actions?.(filters) }), filters.element, results);
  follow(signal, load, list.followsSteps);
  every(1, signal, () => void (results.querySelector("td [data-status=running]") && patch(results, shown())));
}

/** The server says when a run starts or ends, so a list asks for nothing while nothing happens. */
function follow(signal, load, followsSteps) {
  const live = new Set();
  let isStale = false;
  watch("/events", {}, signal, {
    summary(run) {
      live[run.end ? "delete" : "add"](`${run.instance} ${run.run}`);
      isStale = true;
    },
  });
  every(0.5, signal, async () => {
    if (!isStale) return;
    isStale = false;
    await load();
  });
  every(LIVE_SECONDS, signal, () => void (isStale ||= followsSteps && live.size > 0));
}
