// All that the user has told the group, in one list. Each can be undone.
import { h } from "./dom.js";
import { moment, stretch } from "./format.js";
import { tell } from "./knowledge.js";
import { teach } from "./teaching.js";

/**
 * The name of the mode in which a place now lies, as near as the page can tell.
 * @param {Fleet} fleet
 * @param {Record<string, number>} place
 */
function nameAt(fleet, place) {
  /** @param {Mode} mode */
  const distance = ({ centre, spread }) =>
    Object.entries(place).reduce(
      (sum, [name, value]) => sum + (((value - centre[name]) / (spread[name] + 1e-9)) ** 2 || 0),
      0,
    );
  return fleet.modes.toSorted((a, b) => distance(a) - distance(b))[0]?.name ?? "a mode";
}

/**
 * @param {Fleet} fleet
 * @returns {{text: string, undo: () => unknown}[]}
 */
export function editsOf(fleet) {
  const { knowledge } = fleet;
  /**
   * @template {"rules" | "merges" | "splits" | "ignored_channels" | "counted_channels" | "limits" | "services"} Key
   * @param {Key} key
   * @param {(item: Knowledge[Key][number]) => string} words
   */
  const each = (key, words) =>
    knowledge[key].map((item, n) => ({
      text: words(item),
      undo: () => tell(fleet, { [key]: knowledge[key].toSpliced(n, 1) }),
    }));
  return [
    ...each("rules", ({ name, when, is_taught }) => (is_taught ? "" : `${name} is where ${when}`)),
    ...knowledge.examples.map((example, n) => ({
      text: `${example.device} was in ${example.mode}, ${stretch(example, example.start > 1e8 ? "dates" : "rows")}`,
      undo: () => teach(fleet, knowledge.examples.toSpliced(n, 1)),
    })),
    ...each("merges", (places) => `${places.length} modes were merged into ${nameAt(fleet, places[0])}`),
    ...each("splits", (place) => `${nameAt(fleet, place)} was split`),
    ...each("ignored_channels", (name) => `${name} is ignored`),
    ...each("counted_channels", (name) => `${name} is counted by`),
    ...Object.entries(knowledge.renamed_channels).map(([name, old], n, all) => ({
      text: `${name} is the old ${old}`,
      undo: () => tell(fleet, { renamed_channels: Object.fromEntries(all.toSpliced(n, 1)) }),
    })),
    ...each("limits", (limit) => `An alarm where ${limit}`),
    ...each("services", ([device, time]) => `${device} was serviced, ${moment(time, "dates")}`),
    ...(knowledge.sizes_differ
      ? [{ text: "The machines differ in size", undo: () => tell(fleet, { sizes_differ: false }) }]
      : []),
  ].filter(({ text }) => text);
}

/** @param {Fleet} fleet */
export function editsCard(fleet) {
  const items = editsOf(fleet).map(({ text }, n) =>
    h(
      "li",
      {},
      h("span", {}),
      h("span", {}, text),
      h("button.quiet", { "data-act": "undo", "data-edit": n, "aria-label": `Undo: ${text}` }, "Undo"),
    ),
  );
  return [h("h2", {}, "Your edits"), h("ul.list", { tabindex: 0 }, items)];
}
