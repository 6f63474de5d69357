const TOKEN = "weir-session";
const POLL_MS = 2000;

export function keepToken(token) {
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
}

/** Asks the node. A failure is an Error with the HTTP status, or 0 if nothing answered. */
export async function api(path, { params, body, method, signal } = {}) {
  const headers = { "X-Weir-Console": "1" };
  if (localStorage.getItem(TOKEN)) headers.Authorization = `Bearer ${localStorage.getItem(TOKEN)}`;
  let response, text;
  try {
    response = await fetch(`api/${path}${params ? `?${new URLSearchParams(params)}` : ""}`, {
      method: method ?? (body ? "POST" : "GET"), body: body && JSON.stringify(body), headers, signal,
    });
    text = await response.text();
  } catch (cause) {
    throw Object.assign(new Error("the node that serves this console does not answer", { cause }), { status: 0 });
  }
  const answer = response.headers.get("Content-Type") === "application/json" ? JSON.parse(text) : { error: text };
  if (response.ok) return answer;
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  throw Object.assign(new Error(answer.error), { status: response.status });
}

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

/**
 * Calls step until signal aborts, and tells report of each failure, or of null. It rests while the tab is
 * hidden, and for four times as long as a slow step took, so that a huge cluster is asked less often.
 */
export async function repeat(signal, step, report, everyMs = POLL_MS) {
  for (let first = true; !signal.aborted; first = false) {
    const began = performance.now();
    try {
      if (first || !document.hidden) {
        await step();
        if (!signal.aborted) report(null);
      }
    } catch (error) {
      if (!signal.aborted) report(error);
    }
    await pause(Math.min(Math.max(everyMs, 4 * (performance.now() - began)), 30_000));
  }
}
