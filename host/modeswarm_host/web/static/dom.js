// Building and updating elements, and writing numbers. Every string becomes a text node, never markup.
"use strict";

const $ = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

// Changes only what differs, so that focus and selection outlive each refresh.
function fill(parent, ...children) {
  const wanted = [...h("", {}, children).childNodes];
  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) return parent.append(fresh);
    if (old.isEqualNode(fresh)) return;
    if (old.nodeName !== fresh.nodeName || !fresh.attributes) return old.replaceWith(fresh);
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    fill(old, ...fresh.childNodes);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function fillSelect(select, options, chosen) {
  fill(select, options.map(([value, label]) => h("option", { value }, label)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(share && share < 0.1 ? 1 : 0)}%`);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const withUnit = (channel) => (channel.unit ? `${channel.name} (${channel.unit})` : channel.name);

// As many digits as the spread warrants.
function measured(centre, spread) {
  const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));
  const digits = centre && spread ? Math.min(12, Math.max(2, magnitude(centre) - magnitude(spread) + 2)) : 6;
  return [String(+centre.toPrecision(digits)), ` ± ${+spread.toPrecision(2)}`];
}

function clock(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
