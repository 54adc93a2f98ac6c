// Turns any number of requests for a refresh into a pace that the server can bear.

const LEAST_REST = 150;
const MOST_REST = 15_000;
const REST_PER_WORK = 3;

/** `work` runs one at a time, and rests in proportion to what it took. */
export function paced(work) {
  let busy = false;
  let wanted = false;

  async function run() {
    busy = true;
    while (wanted) {
      wanted = false;
      const began = performance.now();
      await work().catch(reportError);
      const rest = Math.min(Math.max(LEAST_REST, (performance.now() - began) * REST_PER_WORK), MOST_REST);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    busy = false;
  }

  return () => {
    wanted = true;
    if (!busy) run();
  };
}
