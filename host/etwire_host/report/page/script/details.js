// The answer at the top of the page, and the panel that describes the selection at its foot.
// Both offer the ways in which other views can show a place.

import { breakable, button, element, fill } from "etwire/dom.js";
import { routesTo, select, state } from "etwire/state.js";

export class Details {
  element = element("aside", { class: "details", hidden: true, "aria-live": "polite", "aria-label": "Selection" });

  highlight() {
    const { selection } = state;
    this.element.hidden = !selection;
    if (!selection) return;
    const facts = selection.facts.map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value)));
    fill(this.element,
      element("b", {}, breakable(selection.title)),
      element("dl", {}, facts),
      element("p", { class: "routes" }, routesTo(selection).map((route) => button(...route)),
        button("Close", () => select(null))));
  }
}

/** Sections of sentences. Call it once all views exist, as it asks them for their routes. */
export function answer(sections) {
  return sections.map(({ key, title, notes }) =>
    element("section", { class: `sentences ${key}` }, title && element("h2", {}, title), notes.map(sentence)));
}

function sentence({ text, place }) {
  // A sentence links to its moment and its source. The panel then offers the other views.
  const all = place ? routesTo(place) : [];
  const direct = all.filter(([label]) => label === "Timeline" || /:\d+$/.test(label));
  const routes = direct.length ? direct : all;
  const links = routes.map(([label, go]) => button(label, () => {
    select({ ...place, title: place.name ?? text, facts: [] });
    go();
  }));
  return element("p", {}, text, links.length > 0 && element("span", { class: "routes" }, links));
}
