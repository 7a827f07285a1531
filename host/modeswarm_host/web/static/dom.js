// Building and updating elements. Every string becomes a text node, never markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = ["svg", "g", "path", "rect", "circle", "line", "text", "title"];

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * An input or a select.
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
 * A new element, such as h("span.badge", {}, "ok").
 * @param {string} selector
 * @param {object} attributes
 * @param {...Child} children
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.includes(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag || "div");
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
    const old = parent.childNodes[place];
    if (!old) parent.append(fresh);
    else if (!old.isEqualNode(fresh)) update(old, fresh);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element) || old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
    return;
  }
  for (const { name } of [...old.attributes]) {
    const isOpenedByUser = name === "open" && old instanceof HTMLDetailsElement;
    if (!fresh.hasAttribute(name) && !isOpenedByUser) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  fill(old, ...fresh.childNodes);
}

/**
 * @param {string} id
 * @param {string[][]} options pairs of a value and its label
 * @param {string} chosen
 */
export function fillSelect(id, options, chosen) {
  fill(
    byId(id),
    options.map(([value, label]) => h("option", { value }, label)),
  );
  if (options.some(([value]) => value === chosen)) control(id).value = chosen;
}

/**
 * A table whose first column names the rows, and whose others hold numbers.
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
      cells.map((cell) => h("td.number", {}, cell)),
    ),
  );
  return h(
    ".scrolls",
    { tabindex: 0 },
    h("table.figures", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}
