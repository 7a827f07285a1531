// The address holds all that the user has chosen, so that every view has its own link.

/** @returns {Route} */
export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/**
 * The present address, with these changes. An empty value is left out.
 * @param {Partial<Record<keyof Route, string | number>>} changes
 */
export function linkTo(changes) {
  const entries = Object.entries({ ...route(), ...changes }).filter(([, value]) => value !== "" && value != null);
  return `#${new URLSearchParams(entries.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {Partial<Record<keyof Route, string | number>>} changes */
export function go(changes) {
  location.hash = linkTo(changes);
}

/** @param {string} [group] */
export function goToGroup(group) {
  location.hash = group ? String(new URLSearchParams({ group })) : "";
}
