// The page's one way to its data: a running host's API, or the answers that a report holds.

const VISITED_SHARE = 0.005; // of a device's time, before it counts as having been in a mode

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
 * @param {string} method
 * @param {string} path
 * @param {object} query
 * @param {object} [body] a file, or what is sent as JSON
 * @param {AbortSignal} [signal]
 */
async function request(method, path, query, body, signal) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const given = pairs.filter(([, value]) => value || value === 0);
  const url = new URL(`api/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const headers = { "Content-Type": body instanceof File ? "application/octet-stream" : "application/json" };
  const response = await fetch(url, {
    method,
    headers,
    signal,
    body: body instanceof File ? body : JSON.stringify(body),
  });
  if (!response.ok) throw new RequestError((await response.json()).detail, response.status);
  return response.status === 200 ? response.json() : undefined;
}

/** @type {FleetData} */
const liveData = {
  isLive: true,
  fleet: (selection) => request("GET", "fleet", selection),
  events: async (group) => (await request("GET", "timeline", { group, limit: 0 })).events,
  history: (query) => request("GET", "history", query),
  alarms: ({ group, search, device, from, to }) => request("GET", "alarms", { group, search, device, from, to }),
  incidents: ({ group, search, device, from, to }) => request("GET", "incidents", { group, search, device, from, to }),
  get: (path, query) => request("GET", path, query),
  trends: [],
  map: (group) => request("GET", "map", { group }),
  device: (id, group) => request("GET", "device", { id, group }),
  change: request,
  upload: (file, query, signal) => request("POST", "recordings", query, file, signal),
};

/**
 * @param {{fleet: Fleet, map: PrototypeMap, history: Hours, alarms: Alarms | null, incidents: Incidents | null, trends: Trend[], rank: number | null}} answers
 * @returns {FleetData}
 */
function recordedData({ fleet, map, history, alarms, incidents, trends, rank }) {
  /** @param {Query} query */
  function select({ search = "", mode, device }) {
    const found = fleet.devices.filter(({ id }) =>
      device ? id === device : id.toLowerCase().includes(search.trim().toLowerCase()),
    );
    return found.filter((each) => !mode || device || each.shares[mode] >= VISITED_SHARE);
  }

  /**
   * @template {{device: string}} Item
   * @param {Item[]} items
   * @param {Query} query
   */
  function only(items, query) {
    const ids = new Set(select(query).map(({ id }) => id));
    return items.filter(({ device }) => ids.has(device));
  }

  const refuse = () => Promise.reject(new Error("a report cannot be changed"));
  return {
    isLive: false,
    async fleet({ offset = 0, limit = 0, ...query }) {
      const selected = select(query);
      const totals = { ...fleet.totals, selected: selected.length };
      return { ...fleet, pending: false, groups: [], devices: selected.slice(offset, offset + limit), totals };
    },
    events: async () => [],
    history: async (query) => ({ ...history, devices: only(history.devices, query) }),
    alarms: async (query) =>
      alarms && {
        ...alarms,
        alarms: only(alarms.alarms, query),
        notices: only(alarms.notices, query),
        withdrawn: only(alarms.withdrawn, query),
      },
    incidents: async (query) => incidents && { ...incidents, incidents: only(incidents.incidents, query) },
    get: refuse,
    trends,
    rank,
    map: async () => map,
    async device(id) {
      const device = fleet.devices.find((each) => each.id === id);
      if (!device) throw new RequestError(`the report has no device "${id}"`, 404);
      return { device, channels: fleet.channels, prototypes: [], weights: [], parts: [] };
    },
    change: refuse,
    upload: refuse,
  };
}

const recorded = document.getElementById("recorded")?.textContent;
export const data = recorded ? recordedData(JSON.parse(recorded)) : liveData;
