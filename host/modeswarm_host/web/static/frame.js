// What stands around every view: the header, the footer, and a report's cover.
import { data } from "./data.js";
import { byId, fill, fillSelect, h } from "./dom.js";
import { counted, grouped, stretch } from "./format.js";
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
    const time = view === "alarms" && { from: "", to: "" }; // a month that was chosen for its hours must hide none
    return h(
      "a",
      { href: linkTo({ view, device: "", offset: "", plot: "", ...time }), "aria-current": isCurrent && "page" },
      label,
    );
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
  const { search = "", mode, device, rank } = route();
  const isKnown = fleet.groups.includes(fleet.group);
  const devices = new URLSearchParams({
    ...(isKnown && { group: fleet.group }),
    ...(device ? { device } : { search }),
    ...(mode && { mode }),
  });
  const time = new URLSearchParams({
    from: String(history.start),
    to: String(history.end),
  });
  const links = {
    Report: `api/report?${devices}&${time}&by=${history.by ?? "day"}${rank ? `&rank=${rank}` : ""}`,
    "Hours as CSV": `api/usage.csv?${devices}&${time}&by=${history.by ?? "day"}`,
    ...Object.fromEntries(
      ["Stays", "Cycles", "Alarms", "Incidents"].map((name) => [
        `${name} as CSV`,
        `api/${name.toLowerCase()}.csv?${devices}&${time}`,
      ]),
    ),
    "Modes as CSV": `api/modes.csv?${devices}`,
    "Devices as CSV": `api/devices.csv?${devices}`,
    API: "openapi.json",
    Metrics: "metrics",
  };
  return [
    Object.entries(links).map(([text, href]) => h("a", { href }, text)),
    fleet.totals.devices > 0 && h("button.quiet.push", { "data-act": "upload" }, "Add recordings…"),
    isKnown && h("button.quiet", { "data-act": "forgetGroup" }, "Forget this group"),
    h("span.muted", {}, `modeswarm ${fleet.version}`),
  ];
}

/**
 * @param {Fleet} fleet
 * @param {Hours} history
 * @param {Incidents | null} incidents
 */
export function coverOf(fleet, history, incidents) {
  const facts = [
    stretch(history, history.axis),
    history.axis === "dates" && fleet.timezone,
    counted(history.devices.length, "device"),
    incidents && counted(incidents.total, "incident"),
  ];
  return [h("h1", {}, fleet.group), h("p.muted", {}, facts.filter(Boolean).join(" · "))];
}
