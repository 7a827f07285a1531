// What each button does. A button names its action in `data-act`, and gives it its other data attributes.
import { findMode, nameOf } from "./colours.js";
import { data } from "./data.js";
import { byId, control, fill } from "./dom.js";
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

const renameDialog = /** @type {HTMLDialogElement} */ (byId("rename"));

/** @type {Record<string, (given: DOMStringMap, fleet: Fleet) => unknown>} */
const ACTIONS = {
  level: ({ by }, { count }) =>
    change("PUT", "count", { level: (count?.level ?? 0) + Number(by), min_share: count?.min_share }),
  best: () => change("PUT", "count", {}),
  accept: ({ mode }, fleet) => editMode(Number(mode), { accepted: !findMode(fleet, Number(mode))?.accepted }),
  acceptAll: (_, fleet) => Promise.all(fleet.modes.map((mode) => editMode(mode.id, { accepted: true }))),
  rename({ mode }, fleet) {
    control("name").value = nameOf(fleet, Number(mode));
    renameDialog.onsubmit = () => void attempt(() => editMode(Number(mode), { name: control("name").value }));
    renameDialog.showModal();
    control("name").select();
  },
  cancel: ({ dialog }) => /** @type {HTMLDialogElement} */ (byId(dialog ?? "")).close(),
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
