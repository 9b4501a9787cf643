// Small charts without a time axis, each a row of columns.

import { breakable, button, element, note } from "etwire/dom.js";
import { colourOf, matches, select } from "etwire/state.js";

/**
 * A section of column charts, such as histograms.
 *
 * A chart has a `title`, a `caption`, labels along its `axis`, and `columns`. A column has a
 * `height` from 0 to 1 and, unless it is empty, a `title`, `facts` and a `place`.
 */
export class Charts {
  constructor({ key, title, charts, notes }) {
    this.title = title;
    this.figures = charts.map((chart) => Object.assign(figure(chart, key), { chart }));
    this.element = element("section", { class: `charts ${key}` },
      element("h2", {}, title), element("div", { class: "grid" }, this.figures), notes.map(note));
  }

  search() {
    for (const each of this.figures) {
      each.hidden = ![each.chart, ...each.chart.columns].some(({ title }) => title && matches(title));
    }
    return this.figures.filter((each) => !each.hidden).length;
  }
}

function figure({ title, caption, axis, columns }, key) {
  const bars = columns.map(({ height, title: name, facts, place, is_marked }) => {
    if (!name) return element("span");
    const summary = `${name}: ${facts.map((fact) => fact.join(" ")).join(", ")}`;
    const style = { "--height": `${100 * height}%`, "--colour": is_marked ? "var(--sending)" : key === "latency" ? colourOf(place.name) : "var(--column)" };
    return button("", () => select({ ...place, title: name, facts }), { title: summary, "aria-label": summary, tabindex: -1, style });
  });
  // One stop for the Tab key in each chart; the arrows go from column to column.
  const buttons = bars.filter((bar) => bar.tagName === "BUTTON");
  buttons[0]?.setAttribute("tabindex", 0);
  const onkeydown = (event) => {
    const next = buttons[buttons.indexOf(event.target) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
    next?.focus();
    next?.click();
  };
  return element("figure", {},
    element("figcaption", {}, element("b", {}, breakable(title)), caption),
    element("div", { class: "columns", onkeydown }, bars),
    element("div", { class: "ends" }, axis.map((label) => element("span", {}, label))));
}
