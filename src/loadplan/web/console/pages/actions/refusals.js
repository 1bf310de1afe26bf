// Refusals name options of the command line. Here they are recognised, so that a dialog can offer the same choices.

const refusal = (error, pattern) => (error.status === 409 ? pattern.exec(error.message) : null);

/** The instance whose work a new run would repeat. */
export const unfinished = (error) => refusal(error, /^instance (\d+) of .* after doing some of its work/)?.[1];

/** The instance that is still running. */
export const rival = (error) => refusal(error, /^instance (\d+) of .* is still running, and both/)?.[1];

export const canForce = (error) => Boolean(refusal(error, /--force/));

/** In the words of the restart dialog. */
export function reworded(error) {
  if (error.status !== 409) return error;
  const message = error.message
    .replace(/ Choose:\n.*--repeat .*/s, " Choose “Only what has not finished”, or “Repeat half-done scripts”.")
    .replace(/type '[^\n]* --repeat'/, "choose “Repeat half-done scripts”")
    .replace(/add --force/, "tick “Restart all the same”")
    .replace(/--var (\w+)=\.\.\./g, "$1");
  return { ...error, message };
}
