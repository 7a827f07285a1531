// What the buttons act on, and how any part of the page asks for a refresh without knowing who draws it.
import { byId, fill } from "./dom.js";
import { withoutFlags } from "./words.js";

/**
 * Holds the user's choices that are not in the address. `level` is a step that the host has yet to take.
 * @type {{showsEveryChannel: boolean, level?: number}}
 */
export const choices = { showsEveryChannel: false };

/** @type {{context?: Context}} that of the present address, once the host has answered for it */
export const shown = {};

export const CHANGED = "modeswarm-changed";
export const announceChange = () => dispatchEvent(new Event(CHANGED));

/** @param {string} text */
export function tellProblem(text) {
  fill(byId("problem"), withoutFlags(text));
  byId("problem").hidden = !text;
}
