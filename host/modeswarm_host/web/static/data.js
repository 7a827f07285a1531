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
 * @param {object} [body]
 */
async function request(method, path, query, body) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const url = new URL(`api/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
  if (!response.ok) throw new RequestError((await response.json()).detail, response.status);
  return response.status === 200 ? response.json() : undefined;
}

/** @type {FleetData} */
const liveData = {
  isLive: true,
  fleet: (selection) => request("GET", "fleet", selection),
  timeline: (selection) => request("GET", "timeline", selection),
  map: (group) => request("GET", "map", { group }),
  device: (id, group) => request("GET", "device", { id, group }),
  change: request,
};

/**
 * @param {{fleet: Fleet, timeline: Timeline, map: PrototypeMap}} answers
 * @returns {FleetData}
 */
function recordedData({ fleet, timeline, map }) {
  return {
    isLive: false,
    async fleet({ search, mode, offset, limit }) {
      const found = fleet.devices.filter((device) => device.id.toLowerCase().includes(search.toLowerCase()));
      const selected = found.filter((device) => !mode || device.shares[mode] >= VISITED_SHARE);
      const totals = { ...fleet.totals, selected: selected.length };
      return { ...fleet, groups: [fleet.group], devices: selected.slice(offset, offset + limit), totals };
    },
    timeline: async () => timeline,
    map: async () => map,
    async device(id) {
      const device = fleet.devices.find((each) => each.id === id);
      if (!device) throw new RequestError(`the report has no device "${id}"`, 404);
      const lane = timeline.lanes.find((each) => each.device === id);
      return { device, lane, channels: fleet.channels, prototypes: [], weights: [] };
    },
    change: () => Promise.reject(new Error("a report cannot be changed")),
  };
}

const recorded = document.getElementById("recorded")?.textContent;
export const data = recorded ? recordedData(JSON.parse(recorded)) : liveData;
