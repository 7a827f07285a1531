// Building and updating elements. Every string becomes a text node, never markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Returns the input or the select that has this id.
 * @param {string} id
 */
export const control = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * Leaves out what a failed condition gives.
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [String(child)] : [];
}

/**
 * Returns a new element, such as h("span.badge", {}, "ok").
 * @param {string} selector
 * @param {object} attributes
 * @param {...Child} children
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * Changes only what differs, so that focus and selection outlive each refresh.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const wanted = [...h("", {}, children).childNodes];
  for (const [place, fresh] of wanted.entries()) {
    // An option that has left its select may have become the selected one on the way.
    if (fresh instanceof HTMLOptionElement) fresh.selected = fresh.defaultSelected;
    const old = parent.childNodes[place];
    if (!old) parent.append(fresh);
    else update(old, fresh);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element) || old.nodeName !== fresh.nodeName) {
    if (!old.isEqualNode(fresh)) old.replaceWith(fresh);
    return;
  }
  if ("takeOver" in old && old.takeOver instanceof Function) return void old.takeOver(fresh); // a chart draws itself
  // An attribute no longer moves a control that the user has touched.
  for (const name of ["value", "checked", "selected"]) {
    if (old.getAttribute(name) !== fresh.getAttribute(name)) Reflect.set(old, name, Reflect.get(fresh, name));
  }
  for (const { name } of [...old.attributes]) {
    const isOpenedByUser = name === "open" && old instanceof HTMLDetailsElement;
    if (!fresh.hasAttribute(name) && !isOpenedByUser) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  fill(old, ...fresh.childNodes);
}

/**
 * Returns a select whose choice goes into the address.
 * @param {keyof Route} key
 * @param {string} label
 * @param {string[][]} options pairs of a value and its label
 * @param {string} [chosen]
 */
export const picker = (key, label, options, chosen) =>
  h(
    "select",
    { "data-route": key, "aria-label": label },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

/**
 * Returns a table whose first column names the rows, and whose others hold numbers.
 * @param {Child[]} headings
 * @param {Child[][]} rows
 */
export function figuresTable(headings, rows) {
  const head = headings.map((text, n) => h(n ? "th.number" : "th", { scope: "col" }, text));
  const body = rows.map(([name, ...cells]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      cells.map((cell, n) =>
        h("td.number", { "data-label": typeof headings[n + 1] === "string" && headings[n + 1] }, cell),
      ),
    ),
  );
  return h(
    ".scrolls",
    { tabindex: 0 },
    h(
      headings.length > 2 ? "table.figures.long" : "table.figures",
      {},
      h("thead", {}, h("tr", {}, head)),
      h("tbody", {}, body),
    ),
  );
}
