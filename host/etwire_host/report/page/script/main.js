// Puts the page together: the search and the links to each view, the answer, then the views.

import { Charts } from "etwire/charts.js";
import { answer, Details } from "etwire/details.js";
import { button, element, fill, reveal } from "etwire/dom.js";
import { Flame } from "etwire/flame.js";
import { number, shortTitle } from "etwire/format.js";
import { Source } from "etwire/source.js";
import { data, search, select, state, views } from "etwire/state.js";
import { Table } from "etwire/tables.js";
import { Timeline } from "etwire/timeline.js";

const MAKERS = {
  table: (part) => new Table(part),
  timeline: (part) => Timeline.load(part),
  flame: (part) => new Flame(part),
  source: (part) => new Source(part),
  charts: (part) => new Charts(part),
};

const parts = await Promise.all(data.views.map((part) => MAKERS[part.view](part)));
const details = new Details();
views.push(...parts, details);

const links = new Map(parts.map((view) =>
  [view, button([shortTitle(view.title), element("small")], () => reveal(view.element))]));
const nothing = element("p", { class: "note", role: "status" });
const box = element("input", { type: "search", placeholder: "Search all views ( / )", "aria-label": "Search all views", oninput: showSearch });

/** Views without a match are hidden, so that the matches are near each other. */
function showSearch() {
  const counts = search(box.value);
  for (const [view, link] of links) {
    view.element.hidden = link.hidden = state.query !== "" && !counts.get(view);
    link.lastChild.textContent = state.query ? number(counts.get(view)) : "";
  }
  const isEmpty = state.query && parts.every((view) => view.element.hidden);
  nothing.textContent = isEmpty ? `Nothing in this report matches "${box.value.trim()}".` : "";
}

/** Esc undoes one thing: the zoom of the view in use, the search, any other zoom, the selection. */
function undo() {
  if (parts.find((view) => view.element.contains(document.activeElement))?.back?.()) return;
  if (box.value) {
    box.value = "";
    showSearch();
  } else if (!parts.some((view) => view.back?.())) {
    select(null);
  }
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") undo();
  else if (event.key === "/" && event.target !== box) box.focus();
  else return;
  event.preventDefault();
});

fill(document.body,
  element("header", {}, element("h1", {}, "etwire"), box, element("nav", { "aria-label": "Views" }, [...links.values()])),
  element("main", {}, answer(data.answer), nothing, parts.map((view) => view.element)),
  details.element);
document.body.classList.add("ready");
