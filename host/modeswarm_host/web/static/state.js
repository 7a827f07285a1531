// What the page now shows, and how any part of it asks for a refresh without knowing who draws it.
import { byId, fill } from "./dom.js";

/**
 * What the user has chosen, beside the address. `level` is one that the host has yet to count.
 * @type {{showsEveryChannel: boolean, level?: number}}
 */
export const choices = { showsEveryChannel: false };

/** @type {{fleet?: Fleet, map?: PrototypeMap, mapKey?: string, drawingKey?: string, history?: Hours,
 *   detail?: DeviceDetail | null, cycles?: Cycles, cuts?: Cut[], unseen?: number}} */
export const shown = {};

export const CHANGED = "modeswarm-changed";
export const announceChange = () => dispatchEvent(new Event(CHANGED));

/** @param {string} text */
export function tellProblem(text) {
  fill(byId("problem"), text);
  byId("problem").hidden = !text;
}
