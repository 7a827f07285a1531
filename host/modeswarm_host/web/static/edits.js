// All that the user has told the group, in one list. Each can be undone.
import { data } from "./data.js";
import { h } from "./dom.js";
import { day, moment, stretch } from "./format.js";
import { tell } from "./knowledge.js";
import { teach } from "./teaching.js";

/**
 * Returns the names that the modes at these places had when they were merged or split.
 * @param {Fleet} fleet
 * @param {Record<string, number>[]} places
 */
function namesAt({ steps }, places) {
  const names = steps.find((step) => JSON.stringify(step.places) === JSON.stringify(places))?.titles ?? [];
  return names.length ? names.join(" and ") : places.length > 1 ? `${places.length} modes` : "A mode";
}

/**
 * @param {Fleet} fleet
 * @returns {{text: string, undo: () => unknown}[]}
 */
export function editsOf(fleet) {
  const { knowledge } = fleet;
  /**
   * @template {"rules" | "merges" | "splits" | "ignored_channels" | "counted_channels" | "limits" | "services" | "dismissed" | "programmes"} Key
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
    ...each("merges", (places) => `${namesAt(fleet, places)} were merged`),
    ...each("splits", (place) => `${namesAt(fleet, [place])} was split`),
    ...fleet.modes
      .filter((mode) => mode.moved)
      .map(({ id, name, resting }) => ({
        text: `${name} was moved to ${resting ? "rest" : "running"}`,
        undo: () => data.change("PATCH", `modes/${id}`, { group: fleet.group }, { resting: !resting }),
      })),
    ...each("ignored_channels", (name) => `${name} is ignored`),
    ...each("counted_channels", (name) => `${name} is used to find the modes`),
    ...Object.entries(knowledge.renamed_channels).map(([name, old], n, all) => ({
      text: `${name} is the old ${old}`,
      undo: () => tell(fleet, { renamed_channels: Object.fromEntries(all.toSpliced(n, 1)) }),
    })),
    ...each("limits", (limit) => `An alarm where ${limit}`),
    ...each("services", ([device, time]) => `${device} was serviced, ${moment(time, "dates")}`),
    ...each(
      "dismissed",
      ({ device, start }) => `A finding of ${device}${start ? ` from ${day(start)}` : ""} was dismissed`,
    ),
    ...each("programmes", ({ name }) => `A programme is named ${name}`),
    ...(knowledge.sizes_differ
      ? [{ text: "The machines differ in size", undo: () => tell(fleet, { sizes_differ: false }) }]
      : []),
  ].filter(({ text }) => text);
}

/** @param {Context} context */
export function editsCard({ fleet }) {
  const items = editsOf(fleet).map(({ text }, n) =>
    h(
      "li",
      {},
      h("span", {}),
      h("span", {}, text),
      h("button.quiet", { "data-act": "undo", "data-edit": n, "aria-label": `Undo: ${text}` }, "Undo"),
    ),
  );
  return data.isLive && items.length > 0 && [h("h2", {}, "Your edits"), h("ul.list", { tabindex: 0 }, items)];
}
