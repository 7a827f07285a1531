// The address holds all that the user has chosen, so that every view has its own link.

const OF_ONE_VIEW = "offset plot formula tool level side rows finding trend within".split(" ");

/** @returns {Route} */
export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/**
 * Returns the present address with these changes. Another view or device leaves this one's choices behind.
 * @param {RouteChanges} changes
 */
export function linkTo(changes) {
  const leaves = "device" in changes || "view" in changes;
  const kept = Object.entries(route()).filter(([name]) => !(leaves && OF_ONE_VIEW.includes(name)));
  const entries = Object.entries({ ...Object.fromEntries(kept), ...changes });
  const given = entries.filter(([, value]) => value !== "" && value != null);
  return `#${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {RouteChanges} changes */
export function go(changes) {
  location.hash = linkTo(changes);
}

/** @param {string} [group] */
export function goToGroup(group) {
  location.hash = group ? String(new URLSearchParams({ group })) : "";
}

/**
 * Returns the items of a list in the address, where each has its own line.
 * @param {string} [text]
 */
export const linesOf = (text) => text?.split("\n").filter(Boolean) ?? [];
