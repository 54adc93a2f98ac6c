// Listens to the event stream, only to learn that something has changed. Every view is then read afresh
// from the store, so a lost connection leaves no gap. EventSource cannot send the token in a header.

import { request } from "./api.js";

const SILENCE = 40_000; // The server says something every 15 seconds.
const FIRST_RETRY = 500;
const LAST_RETRY = 4000;

/** Calls `onChange` for any news, and whenever the connection comes or goes. Gives a function that stops it. */
export function listen(stack, onChange) {
  const stop = new AbortController();
  (async () => {
    for (let pause = FIRST_RETRY; !stop.signal.aborted; pause = Math.min(pause * 2, LAST_RETRY)) {
      const heard = () => {
        pause = FIRST_RETRY;
        onChange();
      };
      await follow(stack, stop.signal, heard).catch(() => {}); // The read that follows reports the cause.
      if (stop.signal.aborted) return;
      onChange();
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  })();
  return () => stop.abort();
}

async function follow(stack, stopped, heard) {
  const silent = new AbortController();
  const response = await request(
    "/events/stream",
    { stack },
    { signal: AbortSignal.any([stopped, silent.signal]) },
  );
  const reader = response.body.getReader();
  for (;;) {
    const watchdog = setTimeout(() => silent.abort(), SILENCE);
    const { done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    heard();
  }
}
