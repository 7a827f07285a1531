// One card for each mode.
import { paint, swatch } from "./colours.js";
import { data } from "./data.js";
import { h } from "./dom.js";
import { counted, grouped, measured, percent } from "./format.js";
import { choices } from "./state.js";

const CHANNELS_SHOWN = 8;
const WHOLLY_ACCEPTED = 0.9; // of a mode; the rest is its rim

/** @typedef {Channel & {low: number, reach: number, overlap: number}} Scale */

/**
 * Returns the range that a channel's bars share, and how much of it the modes' own spreads take.
 * @param {Channel} channel
 * @param {Mode[]} modes
 * @returns {Scale}
 */
function scaleOf(channel, modes) {
  const { name } = channel;
  const low = Math.min(...modes.map((mode) => mode.centre[name] - 2 * mode.spread[name]));
  const high = Math.max(...modes.map((mode) => mode.centre[name] + 2 * mode.spread[name]));
  const reach = high - low || 1;
  const overlap = modes.reduce((sum, mode) => sum + (mode.spread[name] / reach || 1 / modes.length), 0);
  return { ...channel, low, reach, overlap };
}

/**
 * Returns the channels, with those first that best tell the modes apart.
 * @param {Fleet} fleet
 */
export const tellingChannels = (fleet) =>
  fleet.channels.map((channel) => scaleOf(channel, fleet.modes)).sort((a, b) => a.overlap - b.overlap);

/** @param {Context} context */
export function modeCards({ fleet }) {
  const { showsEveryChannel } = choices;
  const scales = fleet.channels.map((channel) => scaleOf(channel, fleet.modes));
  const telling = tellingChannels(fleet)
    .map(({ name }) => name)
    .slice(0, CHANNELS_SHOWN);
  /** @param {Mode} mode */
  const shownFor = (mode) =>
    scales.filter(
      ({ name }) => showsEveryChannel || telling.includes(name) || `, ${mode.description}`.includes(`, ${name} `),
    );
  const toggle = showsEveryChannel ? "Show the most telling channels" : `Show all ${scales.length} channels`;
  const pastAccepted = fleet.past_modes
    .filter((mode) => mode.accepted)
    .map((mode) =>
      h("button", { "data-act": "accept", "data-mode": mode.id }, swatch(mode), `Stop accepting ${mode.name}`),
    );
  const sides = [false, true].map((resting) => {
    const own = fleet.modes.filter((mode) => mode.resting === resting);
    const share = own.reduce((sum, mode) => sum + mode.share, 0);
    const heading = [
      resting ? "At rest " : "Running ",
      h("span.muted", {}, `${percent(share)} of the time, in ${counted(own.length, "mode")}`),
    ];
    const cards = own.map((mode) => modeCard(mode, shownFor(mode)));
    return (
      own.length > 0 &&
      h("details", { open: true, style: `--modes:${own.length}` }, h("summary", {}, heading), h(".cards", {}, cards))
    );
  });
  return [
    h(".sides", {}, sides),
    h(
      "p.muted",
      {},
      "A card has a mode's typical readings. Rare ones are left out.",
      scales.length > CHANNELS_SHOWN && h("button.quiet", { "data-act": "channels" }, toggle),
    ),
    pastAccepted.length > 0 && h("p.row.muted", {}, "Accepted, but no longer found:", pastAccepted),
  ];
}

/**
 * @param {Mode} mode
 * @param {Scale} scale
 */
function channelRow(mode, { name, unit, low, reach }) {
  const [centre, spread] = measured(mode.centre[name], mode.spread[name], reach);
  const band = `left:${(100 * (mode.centre[name] - low)) / reach}%;width:${(400 * mode.spread[name]) / reach}%`;
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row" },
      name.split(/(?<=[_./])|(?<=[a-z])(?=[A-Z][a-z])/).map((word) => [word, h("wbr", {})]),
    ),
    h("td.range", {}, h("div", {}, h("span", { style: band }))),
    h("td.number", {}, centre, h("span.muted", {}, spread, unit && ` ${unit}`)),
  );
}

/** @param {Mode} mode */
function modeButtons(mode) {
  const rename = { "data-act": "rename", "data-mode": mode.id, "aria-label": `Rename ${mode.name}` };
  const accept = {
    "data-act": "accept",
    "data-mode": mode.id,
    "aria-pressed": String(mode.accepted),
    title: "Accepted modes are normal; anything else raises an alarm",
  };
  const isPartly = mode.accepted && mode.accepted_share < WHOLLY_ACCEPTED;
  const acceptedText = isPartly ? `✓ ${percent(mode.accepted_share)} accepted` : "✓ Accepted";
  return h(
    ".row.buttons",
    {},
    h("button", rename, "Rename"),
    h("button", accept, mode.accepted ? acceptedText : "Accept"),
    isPartly && h("button", { "data-act": "acceptAgain", "data-mode": mode.id }, "Accept the rest"),
    h("button.quiet", { "data-act": "merge", "data-mode": mode.id, "aria-label": `Merge ${mode.name}` }, "Merge"),
    !mode.by_rule &&
      h("button.quiet", { "data-act": "split", "data-mode": mode.id, "aria-label": `Split ${mode.name}` }, "Split"),
    h("button.quiet", { "data-act": "side", "data-mode": mode.id }, mode.resting ? "Move to running" : "Move to rest"),
  );
}

/**
 * @param {Mode} mode
 * @param {Scale[]} scales
 */
function modeCard(mode, scales) {
  return h(
    "article.card.mode",
    { style: paint(mode) },
    h(".row.tight", {}, swatch(mode), h("h3", {}, mode.name), h("b.share", {}, percent(mode.share))),
    h("p.words", {}, mode.description),
    h(
      "table",
      {},
      h(
        "tbody",
        {},
        scales.map((scale) => channelRow(mode, scale)),
      ),
    ),
    h("p.muted", {}, counted(mode.devices, "device"), data.isLive && `, ${grouped(mode.devices_now)} in it now`),
    data.isLive && modeButtons(mode),
  );
}
