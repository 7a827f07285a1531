// How a mode is known on the page: by its name, its colour and its pattern.
import { h } from "./dom.js";

// Okabe and Ito's colours. Past them, paler shades tell modes apart, and on cards stripes.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#c9b800", "#56b4e9"];
const NO_COLOUR = "#8b93a1";

/** @param {Mode} [mode] */
export function colourOf(mode) {
  const opacity = Math.max(100, 255 - 60 * patternOf(mode)).toString(16);
  return mode ? `${COLOURS[mode.colour % COLOURS.length]}${opacity}` : NO_COLOUR;
}

/**
 * 0 for plain, and one more each time that the colours have run out.
 * @param {Mode} [mode]
 */
const patternOf = (mode) => (mode ? Math.floor(mode.colour / COLOURS.length) : 0);

/**
 * @param {Fleet} fleet
 * @param {number | null} id
 */
export const findMode = (fleet, id) => [...fleet.modes, ...fleet.past_modes].find((mode) => mode.id === id);

/**
 * @param {Fleet} fleet
 * @param {number | null} id
 */
export const nameOf = (fleet, id) => findMode(fleet, id)?.name ?? (id && id > 0 ? `Mode ${id}` : "No mode");

/**
 * Returns the style of an element of the class "painted".
 * @param {Mode} [mode]
 */
export const paint = (mode) =>
  `--colour:${colourOf(mode)};--stripe:${patternOf(mode) ? 0.45 : 0};--turn:${45 * patternOf(mode)}deg`;

/** @param {Mode} [mode] */
export const swatch = (mode) => h("span.swatch.painted", { style: paint(mode), "aria-hidden": "true" });

/**
 * @param {Fleet} fleet
 * @param {number} id
 */
export const labelled = (fleet, id) => h("span.now", {}, swatch(findMode(fleet, id)), nameOf(fleet, id));
