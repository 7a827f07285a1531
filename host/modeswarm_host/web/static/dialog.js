// The one dialog, for every form. It stays open, with what was typed, until the host has taken the change.
import { byId, fill, h } from "./dom.js";
import { announceChange } from "./state.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));

/**
 * @param {string} title
 * @param {Child} fields
 * @param {(form: FormData) => unknown} save
 * @param {string} [verb]
 */
export function ask(title, fields, save, verb = "Save") {
  const problem = h("p.concern", { role: "alert" });
  const cancel = h("button", { type: "button" }, "Cancel");
  const buttons = h(".row.end", {}, cancel, h("button.primary", {}, verb));
  const form = /** @type {HTMLFormElement} */ (
    h("form", {}, h("h2", { id: "dialog-title" }, title), fields, problem, buttons)
  );
  cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await save(new FormData(form));
      dialog.close();
      announceChange();
    } catch (error) {
      fill(problem, error instanceof Error ? error.message : String(error));
    }
  };
  dialog.replaceChildren(form);
  dialog.showModal();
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
