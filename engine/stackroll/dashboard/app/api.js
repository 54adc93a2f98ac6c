// Calls the native API. The token goes only in a header.

import { noteServerTime } from "./format.js";
import { queryOf } from "./route.js";
import { token } from "./token.js";

const PROJECT = new URLSearchParams(location.search).get("project") ?? "~";
const ROOT = `../v1/${encodeURIComponent(PROJECT)}`;
const PATIENCE = 30_000;
const PATIENCE_WITH_JOBS = 300_000; // A large job is rehearsed before it is accepted.

/** `status` is 0 if no answer came. */
export class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isOutage() {
    return this.status === 0 || this.status > 500;
  }
}

export async function request(path, query, options) {
  const headers = { ...(token() && { Authorization: `Bearer ${token()}` }), ...options?.headers };
  const settings = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE), ...options, headers };
  const response = await fetch(ROOT + path + queryOf(query), settings).catch(noAnswer);
  noteServerTime(response.headers.get("Date"));
  if (response.ok) return response;
  const body = await response.json().catch(() => ({})); // A proxy answers in its own way.
  throw new Problem(
    response.status,
    body.error?.message ?? body.reason ?? `the answer was ${response.status}`,
  );
}

export async function get(path, query, options) {
  return (await request(path, query, options)).json().catch(noAnswer);
}

export function stackView(stack, view, query) {
  return get(`/views/stacks/${encodeURIComponent(stack)}/${view}`, query);
}

export function submit(job) {
  const headers = { "Content-Type": "application/json" };
  return request(
    "/jobs",
    {},
    { method: "POST", headers, body: JSON.stringify(job), signal: AbortSignal.timeout(PATIENCE_WITH_JOBS) },
  );
}

function noAnswer() {
  throw new Problem(0, "the server does not answer");
}
