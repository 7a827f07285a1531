// What each button does. A button names its action in `data-act`, and gives it its other data attributes.
import { findMode, nameOf } from "./colours.js";
import { data } from "./data.js";
import { ask } from "./dialog.js";
import { byId, fill, h } from "./dom.js";
import { askForKnowledge, askToMerge, tell } from "./knowledge.js";
import { choices, refresh, route, shown } from "./page.js";

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {object} [query]
 */
const change = (method, path, body, query) => data.change(method, path, { group: shown.fleet?.group, ...query }, body);

/**
 * @param {number} id
 * @param {{name?: string, accepted?: boolean}} edit
 */
const editMode = (id, edit) => change("PATCH", `modes/${id}`, edit);

/**
 * @param {Fleet} fleet
 * @param {string} [id]
 */
function currentMode(fleet, id) {
  const mode = fleet.modes.find((each) => each.id === Number(id));
  if (!mode) throw new Error("that mode is gone");
  return mode;
}

/** @type {Record<string, (given: DOMStringMap, fleet: Fleet) => unknown>} */
const ACTIONS = {
  level: ({ by }, { count }) =>
    change("PUT", "count", { level: (count?.level ?? 0) + Number(by), min_share: count?.min_share }),
  best: () => change("PUT", "count", {}),
  accept: ({ mode }, fleet) => editMode(Number(mode), { accepted: !findMode(fleet, Number(mode))?.accepted }),
  acceptAgain: ({ mode }) => editMode(Number(mode), { accepted: true }),
  acceptAll: (_, fleet) => Promise.all(fleet.modes.map((mode) => editMode(mode.id, { accepted: true }))),
  rename({ mode }, fleet) {
    const value = nameOf(fleet, Number(mode));
    const field = h("input", { name: "name", value, maxlength: 60, autocomplete: "off", "aria-label": "Name" });
    ask("Name this mode", field, (form) => editMode(Number(mode), { name: String(form.get("name")) }));
  },
  merge: ({ mode }, fleet) => askToMerge(fleet, currentMode(fleet, mode)),
  split: ({ mode }, fleet) => tell(fleet, { splits: [...fleet.knowledge.splits, currentMode(fleet, mode).place] }),
  knowledge: (_, fleet) => askForKnowledge(fleet),
  channels() {
    choices.showsEveryChannel = !choices.showsEveryChannel;
  },
  page({ by }) {
    choices.offset = Math.max(0, choices.offset + Number(by));
  },
  async forget(_, fleet) {
    const id = route().device;
    if (!confirm(`Forget ${id} and what it has learned? If it is still running, it comes back.`)) return;
    await change("DELETE", "device", undefined, { id });
    location.hash = String(new URLSearchParams({ group: fleet.group }));
  },
};

/** @param {() => unknown} action */
async function attempt(action) {
  try {
    await action();
    byId("problem").hidden = true;
  } catch (error) {
    fill(byId("problem"), `That did not work: ${error instanceof Error ? error.message : error}`);
    byId("problem").hidden = false;
  }
  await refresh();
}

/** @param {MouseEvent} click */
export function act({ target }) {
  const button = target instanceof Element && target.closest("[data-act]");
  const { fleet } = shown;
  if (button instanceof HTMLElement && fleet) attempt(() => ACTIONS[button.dataset.act ?? ""](button.dataset, fleet));
}
