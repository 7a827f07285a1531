// The table of devices with their timelines, and the page of one device.
"use strict";

const PAGE = 25;

const deviceLink = (fleet, id) => h("a", { href: `#${new URLSearchParams({ group: fleet.group, device: id })}` }, id);

function healthBadge(device) {
  if (device.online === false) return h("span.badge.off", {}, device.health === "finished" ? "finished" : "offline");
  if (device.samples && !device.pooled) return h("span.badge.warn", {}, "not pooled");
  if (device.online == null) return h("span.badge.off", {}, "no status");
  return h(device.health === "ok" ? "span.badge.ok" : "span.badge.warn", { title: device.detail }, device.health);
}

const modeNow = (fleet, device) => device.pooled && [
  h("span.now", {}, swatch(findMode(fleet, device.mode)), nameOf(fleet, device.mode),
    device.online === false && h("span.muted", {}, "(last)")),
  device.unfamiliar && h("span.badge.alarm", {}, "unfamiliar"),
];

function shareBar(fleet, device) {
  const parts = Object.entries(device.shares).map(([id, share]) => ({ id: +id, share, text: `${nameOf(fleet, +id)} ${percent(share)}` }));
  return h(".bar", { role: "img", "aria-label": parts.map((part) => part.text).join(", ") || "no samples" },
    parts.map(({ id, share, text }) => h("span.painted", { style: `${paint(findMode(fleet, id))};width:${100 * share}%`, title: text })));
}

// The stretch that the lanes share: the last day at most when live, every row in a report.
function spanOf(lanes, live) {
  const end = Math.max(0, ...lanes.map((lane) => lane.end));
  const start = live ? Math.max(end - 86400, Math.min(end - 30, ...lanes.map((lane) => lane.starts[0] ?? end))) : 0;
  const label = live ? clock : (row) => `row ${row.toLocaleString("en")}`;
  return { start, end, label, place: (at) => (100 * (Math.max(at, start) - start)) / (end - start) };
}

function laneBar(fleet, lane, span, events = []) {
  const stays = (lane?.starts ?? []).map((at, i) => {
    const id = lane.modes[i];
    const [left, right] = [span.place(at), span.place(lane.starts[i + 1] ?? lane.end)];
    const style = `${paint(findMode(fleet, id))};left:${left}%;width:${right - left}%`;
    return id != null && right > left && h("span.painted", { style, title: `${nameOf(fleet, id)} from ${span.label(at)}` });
  });
  const marks = events.filter((event) => event.at >= span.start && [null, lane?.device].includes(event.device))
    .map((event) => h("i", { style: `left:${span.place(event.at)}%`, title: event.text }));
  const told = (lane?.modes ?? []).slice(-5).map((id) => nameOf(fleet, id)).join(", then ");
  return h(".bar.lane", { role: "img", "aria-label": told || "no history" }, stays, marks);
}

const spanLabels = (span) => h(".row.ends.muted", {}, h("span", {}, span.label(span.start)), h("span", {}, span.label(span.end)));

function roster(fleet, timeline, offset, live) {
  if (!fleet.devices.length) return h("p.muted", {}, "No device matches.");
  const span = spanOf(timeline.lanes, live);
  const row = (device) => h("tr", {},
    h("th", { scope: "row" }, deviceLink(fleet, device.id)),
    live && h("td", {}, healthBadge(device)),
    h("td", {}, modeNow(fleet, device)),
    h("td.chart", { "data-label": "Time in each mode" }, shareBar(fleet, device)),
    h("td.chart.long", { "data-label": "Timeline" }, laneBar(fleet, timeline.lanes.find((lane) => lane.device === device.id), span, timeline.events)),
    h("td.number.samples", {}, device.samples.toLocaleString("en")));
  const heads = ["Device", live && "Health", live ? "Mode now" : "Last mode", "Time in each mode"];
  const { selected } = fleet.totals;
  return [
    h("table.roster", {},
      h("thead", {}, h("tr", {}, present(heads).map((head) => h("th", { scope: "col" }, head)),
        h("th", { scope: "col" }, live ? "Timeline; a tick is an event" : "Timeline", spanLabels(span)), h("th.number", { scope: "col" }, "Samples"))),
      h("tbody", {}, fleet.devices.map(row))),
    (selected > PAGE || offset > 0) && h(".row.end", {},
      h("span.muted", {}, `${offset + 1} to ${offset + fleet.devices.length} of ${selected.toLocaleString("en")}`),
      h("button", { "data-act": "page", "data-by": -PAGE, disabled: offset === 0 }, "Previous"),
      h("button", { "data-act": "page", "data-by": PAGE, disabled: offset + PAGE >= selected }, "Next")),
  ];
}

function devicePage(fleet, { device, channels, lane }, events, live) {
  const span = spanOf([lane], live);
  const fact = (term, ...value) => h("div", {}, h("dt", {}, term), h("dd", {}, value));
  const concerns = fleet.attention.filter((concern) => concern.device === device.id);
  return [
    h("p", {}, h("a", { href: `#${new URLSearchParams({ group: fleet.group })}` }, "← All devices")),
    h(".row", {}, h("h1", {}, device.id), live && healthBadge(device), live && h("button.push", { "data-act": "forget" }, "Forget this device")),
    concerns.map((concern) => h("p.concern", {}, `It ${concern.text}.`)),
    h("dl", {},
      fact(live ? "Mode now" : "Last mode", modeNow(fleet, device) || "–"),
      fact("Samples", device.samples.toLocaleString("en")),
      live && fact("Last snapshot", device.seen_at ? clock(device.seen_at) : "none"),
      fact("Channels", channels.map(withUnit).join(", ") || "–")),
    h("h2", {}, "Time in each mode"), shareBar(fleet, device),
    h("p.row", {}, Object.entries(device.shares).map(([id, share]) =>
      h("span.now", {}, swatch(findMode(fleet, +id)), `${nameOf(fleet, +id)} ${percent(share)}`))),
    h("h2", {}, "Timeline"), laneBar(fleet, lane, span, events), spanLabels(span),
  ];
}
