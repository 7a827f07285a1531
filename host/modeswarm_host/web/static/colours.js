// How a mode is known on the page: by its name, its colour and its pattern.
import { h } from "./dom.js";

// Okabe and Ito's colours. Past them, stripes tell modes apart, and in drawings paler shades.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#c9b800"];
const NO_COLOUR = "#8b93a1";

/** @param {Mode} [mode] */
const colourOf = (mode) => (mode ? COLOURS[mode.colour % COLOURS.length] : NO_COLOUR);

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
 * The style of an element of the class "painted".
 * @param {Mode} [mode]
 */
export const paint = (mode) =>
  `--colour:${colourOf(mode)};--stripe:${patternOf(mode) ? 0.45 : 0};--turn:${45 * patternOf(mode)}deg`;

/** @param {Mode} [mode] */
export const swatch = (mode) => h("span.swatch.painted", { style: paint(mode), "aria-hidden": "true" });

/**
 * The style of a shape in a drawing.
 * @param {Mode} [mode]
 */
export const fillOf = (mode) =>
  `fill:color-mix(in srgb, ${colourOf(mode)}, white ${Math.min(60, 22 * patternOf(mode))}%)`;

/**
 * @param {Fleet} fleet
 * @param {number} id
 */
export const labelled = (fleet, id) => h("span.now", {}, swatch(findMode(fleet, id)), nameOf(fleet, id));

/**
 * @param {Fleet} fleet
 * @param {number[]} ids
 */
export const legend = (fleet, ids) =>
  h(
    "p.row",
    {},
    ids.map((id) => labelled(fleet, id)),
  );
