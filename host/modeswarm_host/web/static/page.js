// Fetches what the address asks for, and shows it.
import { alarmsCard } from "./alarms.js";
import { attentionCard, countCard, eventsCard, pendingNote, trendsCard } from "./cards.js";
import { cyclesCard } from "./cycles.js";
import { data, RequestError } from "./data.js";
import { DEVICES_A_PAGE, devicePage, deviceTable } from "./devices.js";
import { byId, control, fill, fillSelect, h } from "./dom.js";
import { editsCard, editsOf } from "./edits.js";
import { coverOf, showFrame } from "./frame.js";
import { hoursCards } from "./hours.js";
import { drawMap } from "./map.js";
import { modeCards } from "./modes.js";
import { rangePicker, timeQuery } from "./range.js";
import { showReadings } from "./readings.js";
import { go, goToGroup, linkTo, route } from "./route.js";
import { choices, shown, tellProblem } from "./state.js";
import { timelineCard } from "./timeline.js";
import { useZone } from "./zone.js";

const HISTORY_MS = 4000; // between two fetches of the same history, at least

const lastHistory = { address: "", staleAt: 0 };
let latestRefresh = 0;

/**
 * A long history is slow to sum, so a poll asks for it seldom.
 * @param {Query} query
 * @param {boolean} mayKeep
 */
async function fetchHistory(query, mayKeep) {
  const began = performance.now();
  if (mayKeep && shown.history && lastHistory.address === location.hash && began < lastHistory.staleAt)
    return shown.history;
  const address = location.hash;
  const history = await data.history(query);
  Object.assign(lastHistory, { address, staleAt: began + Math.max(HISTORY_MS, 10 * (performance.now() - began)) });
  return history;
}

export async function refresh({ isPoll = false } = {}) {
  latestRefresh += 1;
  const thisRefresh = latestRefresh;
  const { group, device, view, search = "", mode = "" } = route();
  const selection = { group, search, mode, offset: Number(route().offset) || 0, limit: DEVICES_A_PAGE };
  if (!isPoll) document.body.setAttribute("aria-busy", "true");
  // Its links must lead on from the new address, even while that loads.
  if (data.isLive && shown.fleet && shown.history) fill(byId("range"), rangePicker(shown.fleet, shown.history));
  try {
    // The hours are fetched after the fleet, so they are never older than its word that nothing is pending.
    const fleet = await data.fleet(selection);
    const everyDevice = { group, search, mode, device, ...timeQuery(fleet) };
    const hasAlarms = view === "alarms" || device || !data.isLive;
    const mayKeepHistory = isPoll && !fleet.pending && !shown.fleet?.pending && fleet.model === shown.fleet?.model;
    const [events, detail, history, alarms, incidents] = await Promise.all([
      data.events(group),
      device ? data.device(device, group) : null,
      fetchHistory(view === "hours" ? everyDevice : { ...everyDevice, ...selection }, mayKeepHistory),
      hasAlarms ? data.alarms(everyDevice) : null,
      hasAlarms ? data.incidents(everyDevice) : null,
    ]);
    const hasCycles = data.isLive && (view === "hours" || device) && history.modes.length > 0;
    const cycles = !hasCycles
      ? undefined
      : history === shown.history && shown.cycles
        ? shown.cycles
        : await data.get("cycles", { ...everyDevice, by: "", from: history.start, to: history.end });
    // An incident stays open while its machine is stopped, and then nothing else tells of it.
    const isCalm = data.isLive && !view && !device && !fleet.attention.some(({ kind }) => kind === "unfamiliar");
    const unseen = !isCalm ? undefined : history === shown.history ? shown.unseen : await countUnseenIncidents(fleet);
    const mapKey = [fleet.group, fleet.counted_at].join();
    const map = shown.map && mapKey === shown.mapKey ? shown.map : await data.map(group);
    const hasCuts = data.isLive && fleet.count?.unsure && !view && !device;
    const cuts = !hasCuts
      ? undefined
      : mapKey === shown.mapKey && shown.cuts
        ? shown.cuts
        : (await data.get("cuts", { group })).cuts;
    if (thisRefresh !== latestRefresh) return;
    if (isCounted(fleet) || fleet.group !== shown.fleet?.group) choices.level = undefined;
    Object.assign(shown, { fleet, detail, map, mapKey, history, cycles, cuts, unseen });
    useZone(fleet.timezone);
    // So that a copied link leads to the same group
    if (data.isLive && !group && fleet.totals.devices)
      window.history.replaceState(null, "", linkTo({ group: fleet.group }));
    showFrame(fleet, history);
    showSections({ fleet, events, detail, history, alarms, incidents }, selection.offset);
    if (detail && !byId("readings").hidden) showReadings(fleet, detail.device.id, history, alarms?.alarms ?? []);
    showMap(fleet, map, detail);
    fill(byId("link"), data.isLive ? h("span.badge.ok", {}, "live") : "Report");
  } catch (error) {
    showFailure(error);
  } finally {
    if (thisRefresh === latestRefresh) document.body.removeAttribute("aria-busy");
  }
}

/** @param {Fleet} fleet */
async function countUnseenIncidents({ group, totals }) {
  const listed = totals.devices > 0 ? await data.incidents({ group }) : null;
  return listed?.incidents.filter((each) => each.end == null && !each.acknowledged && each.kind !== "wear").length;
}

/**
 * Has the level that was asked for come, or else the last level that there is in its direction?
 * @param {Fleet} fleet
 */
function isCounted({ count }) {
  if (!count || choices.level == null) return true;
  return count.level === choices.level || !(choices.level > count.level ? count.has_finer : count.has_coarser);
}

/** @param {unknown} error */
function showFailure(error) {
  const status = error instanceof RequestError ? error.status : 0;
  if (error instanceof Error && (status === 404 || status === 422)) {
    const { device, from, to, by } = route();
    tellProblem(
      status === 404 ? `That ${device ? "device" : "group"} is gone; it may have been forgotten.` : error.message,
    );
    if (status === 404 && device) go({ device: "" });
    else if (status === 404) goToGroup();
    else if (from || to || by) go({ from: "", to: "", by: "" });
  } else if (status === 401) {
    fill(byId("link"), h("a.badge.alarm", { href: `?${Date.now()}${location.hash}` }, "log in again"));
  } else {
    fill(byId("link"), h("span.badge.alarm", { title: String(error) }, "the host is not answering"));
  }
}

/**
 * A report has no views, and shows all on one page.
 * @param {{fleet: Fleet, events: FleetEvent[], detail: DeviceDetail | null, history: Hours, alarms: Alarms | null, incidents: Incidents | null}} answers
 * @param {number} offset
 */
function showSections({ fleet, events, detail, history, alarms, incidents }, offset) {
  const hasDevices = fleet.totals.devices > 0;
  const view = detail ? "device" : (route().view ?? "overview");
  const isOverview = hasDevices && view === "overview";
  const visible = {
    group: fleet.groups.length > Number(!hasDevices),
    pending: fleet.pending,
    empty: !hasDevices,
    cover: !data.isLive && isOverview,
    top: isOverview || (!hasDevices && fleet.attention.length > 0),
    attention: data.isLive || fleet.attention.some((concern) => concern.kind !== "no_baseline"),
    count: hasDevices,
    modes: isOverview,
    choice: hasDevices,
    search: !detail,
    filter: !detail && view !== "alarms",
    timeline: hasDevices && view !== "alarms",
    alarms: hasDevices && Boolean(alarms),
    hours: hasDevices && (view === "hours" || view === "device" || !data.isLive),
    devices: isOverview,
    device: Boolean(detail),
    readings: data.isLive && Boolean(detail?.device.pooled && fleet.count),
    cycles: Boolean(shown.cycles),
    trends: data.trends.length > 0,
    edits: data.isLive && (isOverview || Boolean(detail)) && editsOf(fleet).length > 0,
    middle: Boolean(fleet.count && shown.map?.points.length) && (isOverview || Boolean(detail)),
    events: data.isLive && !detail,
    exports: data.isLive,
  };
  for (const [id, isVisible] of Object.entries(visible)) byId(id).hidden = !isVisible;
  if (!visible.readings) byId("trend").hidden = true;
  fillSelect(
    "filter",
    [["", "Any mode"], ...fleet.modes.map((mode) => [String(mode.id), mode.name])],
    route().mode ?? "",
  );
  const contents = {
    pending: () => pendingNote(fleet),
    cover: () => coverOf(fleet, history, incidents),
    count: () => countCard(fleet.count, choices.level, shown.cuts),
    attention: () => attentionCard(fleet, shown.unseen),
    modes: () => modeCards(fleet, choices.showsEveryChannel),
    events: () => eventsCard(fleet, events),
    timeline: () => timelineCard(fleet, history),
    alarms: () => alarms && incidents && alarmsCard(fleet, alarms, incidents, history.axis),
    cycles: () => shown.cycles && cyclesCard(fleet, shown.cycles),
    trends: () => trendsCard(fleet, data.trends),
    edits: () => editsCard(fleet),
    hours: () => hoursCards(fleet, history),
    device: () => detail && devicePage(fleet, detail),
  };
  for (const [id, content] of Object.entries(contents)) fill(byId(id), !byId(id).hidden && content());
  fill(byId("join"), fleet.join);
  fill(byId("range"), data.isLive && rangePicker(fleet, history));
  fill(byId("roster"), deviceTable(fleet, offset));
}

/**
 * Drawing is slow, so it is repeated only when something in it has changed.
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @param {DeviceDetail | null} detail
 */
function showMap(fleet, map, detail) {
  const names = fleet.modes.map((mode) => mode.name);
  const axes = [control("axis-x").value, control("axis-y").value];
  const key = JSON.stringify([shown.mapKey, names, axes, route().device, byId("map").clientWidth]);
  if (!byId("middle").hidden && key !== shown.drawingKey) {
    drawMap(fleet, map, detail?.prototypes.length ? detail : null);
    shown.drawingKey = key;
  }
}
