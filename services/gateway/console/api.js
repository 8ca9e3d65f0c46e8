// Calls to the gateway. A deployment's session is a cookie that no script can read. That of
// `underpin ui` is kept here instead, since a cookie would also go to every other port of localhost.

const READ_TIMEOUT_MILLIS = 30_000;
// Longer than the gateway waits for a planner, so that its own answer arrives first.
const ORDER_TIMEOUT_MILLIS = 90_000;

let skew = 0;

/** The gateway's time, which a browser's clock may be far from. */
export const now = () => Date.now() + skew;

export class Failure extends Error {
  /** There is no `error` if nothing answered, or only a proxy did. */
  constructor(status, error) {
    super(error?.message ?? "the gateway does not answer");
    Object.assign(this, {
      status,
      isSilence: !error,
      hint: error?.hint,
      diagnostics: error?.diagnostics ?? [],
    });
  }
}

/** A template tag that keeps each value within its own part of a URL. */
export function path(strings, ...values) {
  return String.raw({ raw: strings }, ...values.map(encodeURIComponent));
}

export async function call(method, route, { body, token = localStorage.getItem("session") } = {}) {
  const headers = {};
  if (body) headers["content-type"] = "application/json";
  if (token) headers.authorization = `Bearer ${token}`;
  let response, text;
  try {
    response = await fetch(`/v1${route}`, {
      method,
      headers,
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(method === "GET" ? READ_TIMEOUT_MILLIS : ORDER_TIMEOUT_MILLIS),
    });
    text = await response.text();
  } catch {
    throw new Failure(0);
  }
  const isJson = response.headers.get("content-type")?.startsWith("application/json");
  const reply = isJson ? JSON.parse(text) : null;
  if (!response.ok) throw new Failure(response.status, reply?.error);
  if (reply?.now) skew = Date.parse(reply.now) - Date.now();
  return reply;
}

export const get = (route) => call("GET", route);

export async function openSession(token) {
  if (!/^[ -~]+$/.test(token)) throw new Failure(401, { message: "that is not a token" });
  const me = await call("POST", "/session", { token });
  if (me.session) localStorage.setItem("session", me.session);
  else localStorage.removeItem("session");
  return me;
}
