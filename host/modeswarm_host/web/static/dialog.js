// The one dialog, for every form. It stays open, with what was typed, until the host has taken the change.
import { byId, fill, h } from "./dom.js";
import { announceChange } from "./state.js";
import { withoutFlags } from "./words.js";
import { wallText } from "./zone.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));

/**
 * @param {string} title
 * @param {Child} fields
 * @param {(form: FormData, cancelled: AbortSignal) => unknown} save
 * @param {string} [verb]
 */
export function ask(title, fields, save, verb = "Save") {
  const problem = h("p.concern", { role: "alert" });
  const cancel = h("button", { type: "button" }, "Cancel");
  const buttons = h(".row.end", {}, cancel, h("button.primary", {}, verb));
  const form = /** @type {HTMLFormElement} */ (
    h("form", {}, h("h2", { id: "dialog-title" }, title), fields, problem, buttons)
  );
  const closing = new AbortController();
  const close = () => {
    closing.abort();
    dialog.close();
  };
  cancel.onclick = close;
  dialog.oncancel = close;
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await save(new FormData(form), closing.signal);
      if (form.isConnected) close();
      announceChange();
    } catch (error) {
      fill(problem, withoutFlags(error instanceof Error ? error.message : String(error)));
    }
  };
  dialog.replaceChildren(form);
  if (!dialog.open) dialog.showModal();
  form.querySelector("input")?.select();
  return form;
}

/**
 * @param {string} name
 * @param {string | number} value
 * @param {boolean} checked
 * @param {Child} label
 */
export const checkbox = (name, value, checked, label) =>
  h("label.check", {}, h("input", { type: "checkbox", name, value, checked }), label);

/**
 * @param {Child} label
 * @param {object} attributes
 */
export const field = (label, attributes) => h("label", {}, label, h("input", attributes));

/**
 * Returns a field for a time in the plant's zone.
 * @param {string} label
 * @param {string} name
 * @param {number} [seconds]
 */
export const timeField = (label, name, seconds) =>
  field(label, {
    name,
    type: "datetime-local",
    value: seconds && wallText(seconds).slice(0, 16),
    required: Boolean(seconds),
  });

/**
 * @param {string} legend
 * @param {...Child} fields
 */
export const fieldset = (legend, ...fields) => h("fieldset", {}, h("legend", {}, legend), fields);
