// What stands around every view: the header, the footer, and a report's cover.
import { data } from "./data.js";
import { byId, fill, fillSelect, h } from "./dom.js";
import { counted, grouped, moment } from "./format.js";
import { timeQuery } from "./range.js";
import { linkTo, route } from "./route.js";

const VIEWS = { "": "Overview", hours: "Hours", alarms: "Alarms" };

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 */
export function showFrame(fleet, history) {
  const { devices, online, samples } = fleet.totals;
  const totals = [counted(devices, "device"), data.isLive && `${grouped(online)} online`, counted(samples, "sample")];
  document.title = `${fleet.count ? `${counted(fleet.count.modes, "mode")} · ${fleet.group} · ` : ""}modeswarm`;
  fillSelect(
    "group",
    fleet.groups.map((name) => [name, name]),
    fleet.group,
  );
  fill(byId("totals"), devices > 0 && totals.filter(Boolean).join(" · "));

  const tabs = Object.entries(VIEWS).map(([view, label]) => {
    const isCurrent = view === (route().view ?? "") && !route().device;
    return h("a", { href: linkTo({ view, device: "", offset: "" }), "aria-current": isCurrent && "page" }, label);
  });
  fill(byId("views"), data.isLive && devices > 0 && tabs);
  fill(byId("exports"), footer(fleet, history));
}

/**
 * The downloads have the filter and the time that the page shows.
 * @param {Fleet} fleet
 * @param {Hours} history
 */
function footer(fleet, history) {
  const { search = "", mode, device } = route();
  const isKnown = fleet.groups.includes(fleet.group);
  const devices = new URLSearchParams({
    ...(isKnown && { group: fleet.group }),
    search: device ?? search,
    ...(mode && { mode }),
  });
  const time = new URLSearchParams({
    from: String(history.start),
    to: String(history.end),
    timezone: timeQuery().timezone,
  });
  const links = {
    Report: `api/report?${devices}&${time}`,
    "Hours as CSV": `api/usage.csv?${devices}&${time}&by=${history.by ?? "day"}`,
    "Modes as CSV": `api/modes.csv?${devices}`,
    "Devices as CSV": `api/devices.csv?${devices}`,
    API: "openapi.json",
    Metrics: "metrics",
  };
  return [
    Object.entries(links).map(([text, href]) => h("a", { href }, text)),
    fleet.totals.devices > 0 && h("button.quiet.push", { "data-act": "upload" }, "Add recordings…"),
    isKnown && h("button.quiet", { "data-act": "forgetGroup" }, "Forget this group"),
  ];
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 * @param {Alarms | null} alarms
 */
export function coverOf(fleet, history, alarms) {
  const facts = [
    `${moment(history.start, history.axis)} to ${moment(history.end, history.axis)}`,
    counted(history.devices.length, "device"),
    alarms && counted(alarms.alarms.length, "alarm"),
  ];
  return [h("h1", {}, fleet.group), h("p.muted", {}, facts.filter(Boolean).join(" · "))];
}
