// Fetches what the address and the controls ask for, and shows it.
import { attentionCard, countCard, eventsCard } from "./cards.js";
import { data, RequestError } from "./data.js";
import { DEVICES_A_PAGE, devicePage, deviceTable } from "./devices.js";
import { byId, control, fill, fillSelect, h } from "./dom.js";
import { counted, grouped } from "./format.js";
import { drawMap } from "./map.js";
import { modeCards } from "./modes.js";

/** What the user has chosen, beside the address and the form controls. */
export const choices = { offset: 0, showsEveryChannel: false };

/** @type {{fleet?: Fleet, map?: PrototypeMap, mapKey?: string, drawingKey?: string}} */
export const shown = {};
let latestRefresh = 0;

/**
 * The group and the device that the address names.
 * @returns {{group?: string, device?: string}}
 */
export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export async function refresh() {
  latestRefresh += 1;
  const thisRefresh = latestRefresh;
  const { group, device } = route();
  const selection = {
    group,
    search: control("search").value,
    mode: control("filter").value,
    offset: choices.offset,
    limit: DEVICES_A_PAGE,
  };
  try {
    const [fleet, timeline, detail] = await Promise.all([
      data.fleet(selection),
      data.timeline(selection),
      device ? data.device(device, group) : null,
    ]);
    const mapKey = [fleet.group, fleet.counted_at].join();
    const map = shown.map && mapKey === shown.mapKey ? shown.map : await data.map(group);
    if (thisRefresh !== latestRefresh) return;
    Object.assign(shown, { fleet, map, mapKey });
    showHeaderAndFooter(fleet);
    showSections(fleet, timeline, detail);
    showMap(fleet, map, detail);
    fill(byId("link"), data.isLive ? h("span.badge.ok", {}, "live") : "Replay report");
  } catch (error) {
    if (error instanceof RequestError && error.status === 404) location.hash = ""; // the group or device was forgotten
    fill(byId("link"), h("span.badge.alarm", { title: String(error) }, "the host is not answering"));
  }
}

/** @param {Fleet} fleet */
function showHeaderAndFooter(fleet) {
  const { devices, online, samples } = fleet.totals;
  const totals = [counted(devices, "device"), data.isLive && `${grouped(online)} online`, counted(samples, "sample")];
  document.title = `${fleet.count ? `${counted(fleet.count.modes, "mode")} · ${fleet.group} · ` : ""}modeswarm`;
  fillSelect(
    "group",
    fleet.groups.map((name) => [name, name]),
    fleet.group,
  );
  fill(byId("totals"), devices > 0 && totals.filter(Boolean).join(" · "));

  const query = devices > 0 ? `?${new URLSearchParams({ group: fleet.group })}` : "";
  const links = {
    "Modes as CSV": `api/modes.csv${query}`,
    "Devices as CSV": `api/devices.csv${query}`,
    API: "openapi.json",
    Metrics: "metrics",
  };
  fill(
    byId("exports"),
    Object.entries(links).map(([text, href]) => h("a", { href }, text)),
  );
}

/**
 * @param {Fleet} fleet
 * @param {Timeline} timeline
 * @param {DeviceDetail | null} detail
 */
function showSections(fleet, timeline, detail) {
  const hasDevices = fleet.totals.devices > 0;
  const isOverview = hasDevices && !detail;
  const visible = {
    group: hasDevices,
    empty: !hasDevices,
    top: isOverview || (!hasDevices && fleet.attention.length > 0),
    count: hasDevices,
    modes: isOverview,
    devices: isOverview,
    device: Boolean(detail),
    events: data.isLive && !detail,
    exports: data.isLive,
  };
  for (const [id, isVisible] of Object.entries(visible)) byId(id).hidden = !isVisible;
  fillSelect(
    "filter",
    [["", "Any mode"], ...fleet.modes.map((mode) => [String(mode.id), mode.name])],
    control("filter").value,
  );
  fill(byId("join"), fleet.join);
  fill(byId("count"), countCard(fleet.count));
  fill(byId("attention"), attentionCard(fleet));
  fill(byId("modes"), modeCards(fleet, choices.showsEveryChannel));
  fill(byId("events"), eventsCard(fleet, timeline.events));
  fill(byId("roster"), deviceTable(fleet, timeline, choices.offset));
  fill(byId("device"), detail && devicePage(fleet, detail, timeline.events));
}

/**
 * Drawing is slow, so it is repeated only when something in it has changed.
 * @param {Fleet} fleet
 * @param {PrototypeMap} map
 * @param {DeviceDetail | null} detail
 */
function showMap(fleet, map, detail) {
  const hasMap = Boolean(fleet.count && map.points.length);
  const names = fleet.modes.map((mode) => mode.name);
  const ink = getComputedStyle(document.body).color;
  const key = JSON.stringify([
    shown.mapKey,
    names,
    control("axis-x").value,
    control("axis-y").value,
    route().device,
    ink,
  ]);
  byId("middle").hidden = !hasMap;
  if (hasMap && key !== shown.drawingKey) {
    drawMap(fleet, map, detail?.prototypes.length ? detail : null);
    shown.drawingKey = key;
  }
}
