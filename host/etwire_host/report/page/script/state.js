// What the views share: the report's data, the search, and what is selected.
//
// The views never call each other. Each one registers here, hears of every change, and is asked
// whether it can show a place. A place is an object with any of `name`, `file`, `line`,
// `timeline`, `start` and `end`; a selection is a place with a `title` and a list of `facts`.

import { shortener } from "etwire/format.js";

export const data = JSON.parse(document.getElementById("data").textContent);
export const shorten = shortener(data.names);

const COLOURS = ["#f4b183", "#93c0ec", "#a5d6a0", "#f3d77b", "#c9b2e8", "#86d3cf", "#f2a9bd", "#c8d487", "#d8bc9f", "#aab6ee"];
const NEUTRAL = "#cfd5de";
const rankOf = new Map(data.names.map((name, rank) => [name, rank]));

/** One colour for a name in every view. Names in brackets, such as "(waiting)", are not code. */
export const colourOf = (name) =>
  rankOf.has(name) && !name.startsWith("(") ? COLOURS[rankOf.get(name) % COLOURS.length] : NEUTRAL;

/**
 * Each view has a `title` and an `element`, and may have:
 *   search()      shows the search, and returns the number of its matches
 *   highlight()   shows the selection
 *   routes(place) lists the ways in which it can show a place, as [label, action]
 *   back()        leaves its zoom, and returns whether there was one
 */
export const views = [];
export const state = { query: "", selection: null };

export const matches = (text) => text.toLowerCase().includes(state.query);

export function search(query) {
  state.query = query.trim().toLowerCase();
  return new Map(views.map((view) => [view, view.search?.()]));
}

/** A place, with the file and line of its function if it has none of its own. */
export function located(place) {
  if (place.file || !Object.hasOwn(data.definitions, place.name)) return place;
  const [file, line] = data.definitions[place.name];
  return { ...place, file, line };
}

export function select(selection) {
  state.selection = selection && located(selection);
  for (const view of views) view.highlight?.();
}

export const routesTo = (place) => views.flatMap((view) => view.routes?.(located(place)) ?? []);
