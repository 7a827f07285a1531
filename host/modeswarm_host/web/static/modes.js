// The count, what needs attention, the mode cards and the events.
"use strict";

// Okabe and Ito's colours. Past them, stripes and marker shapes tell modes apart, as the numbers always do.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#c9b800"];
const NO_COLOUR = "#8b93a1";
const CHANNELS_SHOWN = 8;
const URGENT = ["host", "unfamiliar", "refused", "mismatch", "twin"];

const colourOf = (mode) => (mode ? COLOURS[mode.colour % COLOURS.length] : NO_COLOUR);
const roundOf = (mode) => (mode ? Math.floor(mode.colour / COLOURS.length) : 0);
const findMode = (fleet, id) => [...fleet.modes, ...fleet.past_modes].find((mode) => mode.id === id);
const nameOf = (fleet, id) => findMode(fleet, id)?.name ?? (id > 0 ? `Mode ${id}` : "No mode");
const paint = (mode) => `--colour:${colourOf(mode)};--stripe:${roundOf(mode) ? 0.45 : 0};--turn:${45 * roundOf(mode)}deg`;
const swatch = (mode) => h("span.swatch.painted", { style: paint(mode), "aria-hidden": "true" });

function countCard(fleet, live) {
  const { count } = fleet;
  if (!count) return [h("h1", {}, "Counting…"), h("p.muted", {}, "Waiting for the first snapshot.")];
  const others = Object.entries(count.plausible).filter(([modes]) => +modes !== count.modes);
  const steered = count.level || count.fixed || count.min_share != null;
  return [
    h("h1", {}, h("span.figure", {}, count.modes), count.modes === 1 ? " operating mode" : " operating modes"),
    h(".meter", { "aria-hidden": "true" }, h("span", { style: `width:${100 * count.confidence}%` })),
    h("p", {}, h("b", {}, count.unsure && "Unsure: ", percent(count.confidence), " confidence"),
      others.length > 0 && h("span.muted", {}, " · also plausible: ", others.map(([n, p]) => `${n} (${percent(p)})`).join(", "))),
    live && h(".row", {},
      h("button", { "data-act": "level", "data-by": -1, disabled: !count.has_coarser }, "Coarser"),
      h("button", { "data-act": "level", "data-by": 1, disabled: !count.has_finer }, "Finer"),
      steered ? h("button.quiet", { "data-act": "best" }, "Back to the best count") : null),
  ];
}

function attentionCard(fleet, live) {
  const concerns = fleet.attention.filter((concern) => live || concern.kind !== "no_baseline");
  const item = (concern) => h(URGENT.includes(concern.kind) ? "li.urgent" : "li", {},
    h("span.tag", {}, concern.kind.replace("_", " ")),
    h("span", {}, concern.device && [deviceLink(fleet, concern.device), " "], concern.text),
    concern.kind === "no_baseline" && h("button", { "data-act": "acceptAll" }, "Accept all"));
  return [
    h("h2", {}, "Needs attention"),
    concerns.length ? h("ul.list", { tabindex: 0 }, concerns.map(item)) : h("p.calm", {}, "Nothing needs attention."),
  ];
}

function modeCards(fleet, live, everyChannel) {
  const extent = (name, side) => fleet.modes.map((mode) => mode.centre[name] + 2 * side * mode.spread[name]);
  const scales = fleet.channels.map((channel) => {
    const low = Math.min(...extent(channel.name, -1));
    const reach = Math.max(...extent(channel.name, 1)) - low || 1;
    const blur = fleet.modes.reduce((sum, mode) => sum + (mode.spread[channel.name] / reach || 1 / fleet.modes.length), 0);
    return { ...channel, low, reach, blur };
  });
  const telling = scales.toSorted((a, b) => a.blur - b.blur).slice(0, everyChannel ? Infinity : CHANNELS_SHOWN);
  const shown = scales.filter((scale) => telling.includes(scale));
  const kept = fleet.past_modes.filter((mode) => mode.accepted);
  return [
    h(".cards", {}, fleet.modes.map((mode) => modeCard(mode, shown, live))),
    scales.length > CHANNELS_SHOWN && h("p", {}, h("button.quiet", { "data-act": "channels" },
      everyChannel ? "Show the most telling channels" : `Show all ${scales.length} channels`)),
    kept.length > 0 && h("p.row.muted", {}, "Accepted, but not in the present count:", kept.map((mode) =>
      h("button", { "data-act": "accept", "data-mode": mode.id }, swatch(mode), `Stop accepting ${mode.name}`))),
  ];
}

function modeCard(mode, scales, live) {
  const reading = ({ name, unit, low, reach }) => {
    const [centre, spread] = measured(mode.centre[name], mode.spread[name]);
    const band = `left:${(100 * (mode.centre[name] - low)) / reach}%;width:${(400 * mode.spread[name]) / reach}%`;
    return h("tr", {}, h("th", { scope: "row", title: name }, name),
      h("td.range", {}, h("div", {}, h("span", { style: band }))),
      h("td.number", {}, centre, h("span.muted", {}, spread, unit && ` ${unit}`)));
  };
  return h("article.card.mode", { style: paint(mode) },
    h(".row.tight", {}, swatch(mode), h("h3", {}, mode.name), h("b.share", {}, percent(mode.share))),
    h("p.words", {}, mode.description),
    h("table", {}, h("tbody", {}, scales.map(reading))),
    h("p.muted", {}, `${counted(mode.devices, "device")}${live ? `, ${mode.devices_now.toLocaleString("en")} in it now` : ""}`),
    live && h(".row", {},
      h("button", { "data-act": "rename", "data-mode": mode.id, "aria-label": `Rename ${mode.name}` }, "Rename"),
      h("button", { "data-act": "accept", "data-mode": mode.id, "aria-pressed": String(mode.accepted), title: "Accepted modes are normal; devices flag anything else" },
        mode.accepted ? "✓ Accepted" : "Accept")));
}

function eventsCard(fleet, events) {
  const item = (event) => h("li", {}, swatch(findMode(fleet, event.mode)), h("span", {}, event.text), h("time.muted", {}, clock(event.at)));
  return [h("h2", {}, "Events"), h("ul.list", { tabindex: 0 }, events.map(item))];
}
