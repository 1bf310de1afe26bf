// Refusals name options of the command line. Here they are recognised, so that a dialog can offer the same choices.

const refusal = (error, pattern) => (error.status === 409 ? pattern.exec(error.message) : null);

/** The unfinished instance that holds a new run back, and why, in words that follow its number. */
export function unfinished(error) {
  const [, instance, why] = refusal(error, /^instance (\d+)( of .*) Choose:\n[^]* --fresh /) ?? [];
  return instance && { instance, why };
}

/** The instance that is still running. */
export const rival = (error) => refusal(error, /^instance (\d+) of .* is still running, and both/)?.[1];

export const canForce = (error) => Boolean(refusal(error, /--force/));

const MARK_OR_FORCE = "Mark those steps done on the run’s page, or tick “Restart all the same” to run them again.";

/** In the words of the restart dialog. */
export function reworded(error) {
  if (error.status !== 409) return error;
  const message = error.message
    .replace(/(double them\.) Choose:.*/s, "$1 Choose “Only what has not finished”, or “Repeat half-done scripts”.")
    .replace(/ Choose:\n {2}loadplan mark-done .*/s, ` ${MARK_OR_FORCE}`)
    .replace(/ To restart it all the same:\n.*/s, " To restart it, tick “Restart all the same”.")
    .replace(/type '[^\n]* --repeat'/, "choose “Repeat half-done scripts”")
    .replace(/add --force/, "tick “Restart all the same”")
    .replace(/--var (\w+)=\.\.\./g, "$1");
  return { ...error, message };
}
