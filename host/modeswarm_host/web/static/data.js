// The page's one way to its data: a running host's API, or the answers that a report holds.

const VISITED_SHARE = 0.005; // of a device's time, before it counts as having been in a mode
/** @type {Record<number, string>} */
const PROXY_ERRORS = {
  413: "The file is too large for the proxy in front of the host. Raise its limit, which nginx calls client_max_body_size.",
  502: "The proxy in front of the host cannot reach it.",
  504: "The proxy in front of the host did not wait for its answer. Raise its time limit.",
};

export class RequestError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Returns the address of a route of the API. An empty value is left out.
 * @param {string} path
 * @param {object} query
 */
export function addressOf(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `api/${path}?${new URLSearchParams(pairs.filter(([, value]) => value || value === 0))}`;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} query
 * @param {object} [body] a file, or what is sent as JSON
 * @param {AbortSignal} [signal]
 */
async function request(method, path, query, body, signal) {
  const response = await fetch(new URL(addressOf(path, query), location.origin + location.pathname), {
    method,
    headers: { "Content-Type": body instanceof File ? "application/octet-stream" : "application/json" },
    signal,
    body: body instanceof File ? body : JSON.stringify(body),
  });
  const { ok, status, statusText } = response;
  if (ok) return status === 200 ? response.json() : undefined;
  const { detail } = await response.json().catch(() => ({}));
  throw new RequestError(detail ?? PROXY_ERRORS[status] ?? `The answer was ${status} ${statusText}.`, status);
}

/** @type {FleetData} */
const liveData = { isLive: true, get: (path, query) => request("GET", path, query), change: request };

/**
 * @param {Record<string, any>} answers by their route
 * @returns {FleetData}
 */
function recordedData(answers) {
  /** @type {{fleet: Fleet, history: Hours}} */
  const { fleet, history } = /** @type {any} */ (answers);

  /** @type {FleetData["get"]} */
  async function get(path, { search = "", mode, device, offset = 0, limit = Infinity }) {
    const selected = fleet.devices.filter(({ id, shares }) =>
      device
        ? id === device
        : id.toLowerCase().includes(search.trim().toLowerCase()) && (!mode || shares[mode] >= VISITED_SHARE),
    );
    const devices = selected.slice(offset, offset + limit);
    if (path === "extent") return { start: history.start, end: history.end, axis: history.axis, is_growing: false };
    if (path === "fleet")
      return { ...fleet, pending: false, groups: [], devices, totals: { ...fleet.totals, selected: selected.length } };
    if (path === "device") return { device: devices[0], channels: fleet.channels, prototypes: [], parts: [] };
    const ids = new Set(devices.map(({ id }) => id));
    /** @param {any} item */
    const isWanted = (item) => typeof item?.device !== "string" || ids.has(item.device);
    const parts = Object.entries(answers[path] ?? {});
    const wanted = parts.map(([key, part]) => [key, Array.isArray(part) ? part.filter(isWanted) : part]);
    return answers[path] && Object.fromEntries(wanted);
  }
  return { isLive: false, get, change: () => Promise.reject(new Error("a report cannot be changed")) };
}

const recorded = document.getElementById("recorded")?.textContent;
export const data = recorded ? recordedData(JSON.parse(recorded)) : liveData;
