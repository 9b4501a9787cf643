// A section of the report as a table that can be sorted and searched.

import { breakable, button, element, fill, note, reveal } from "etwire/dom.js";
import { counted, figureIn, shortTitle } from "etwire/format.js";
import { colourOf, data, matches, select, state } from "etwire/state.js";

const FIRST_ROWS = 15;
const knownNames = new Set(data.names);
const byText = new Intl.Collator("en", { numeric: true }).compare;

/** Rows in the order of one column. Cells without a figure come last in either direction. */
export function sorted(rows, column, isText, direction) {
  const keyed = rows.map((row) => [isText ? row.cells[column] : figureIn(row.cells[column]), row]);
  const isBlank = (key) => key === "" || Number.isNaN(key);
  const order = isText ? byText : (a, b) => (a > b) - (a < b);
  keyed.sort(([a], [b]) => isBlank(a) - isBlank(b) || direction * order(a, b));
  return keyed.map(([, row]) => row);
}

export class Table {
  #column = null; // null keeps the report's own order
  #direction = 0;
  #limit = FIRST_ROWS;

  constructor(section) {
    Object.assign(this, { title: section.title, section });
    this.rows = section.rows.map((row) => ({ ...row, place: { name: row.cells[0], ...row.place } }));
    this.heads = section.headings.map((heading, column) =>
      element("th", { scope: "col", class: !heading.is_text && "figure" }, button(heading.title, () => this.#sortBy(column))));
    this.body = element("tbody");
    this.more = element("p", { class: "more" });
    const table = element("table", {}, element("thead", {}, element("tr", {}, this.heads)), this.body);
    this.element = element("section", { class: `table ${section.key}` },
      element("h2", {}, section.title),
      this.rows.length > 0 && [element("div", { class: "scrolls", tabindex: 0 }, table), this.more],
      section.notes.map(({ text }) => note(text)));
    this.#draw();

    let limit;
    addEventListener("beforeprint", () => { limit = this.#limit; this.#showUpTo(Infinity); });
    addEventListener("afterprint", () => this.#showUpTo(limit));
  }

  search() {
    return this.#draw();
  }

  highlight() {
    const name = state.selection?.name;
    for (const line of this.body.children) {
      const isChosen = line.row === state.selection?.row;
      line.classList.toggle("selected", isChosen || (knownNames.has(name) && line.row.place.name === name));
    }
  }

  routes({ name, row }) {
    if (!this.section.is_index || row?.table === this) return [];
    const found = this.#listed().findIndex((each) => each.place.name === name);
    if (found < 0) return [];
    return [[shortTitle(this.title), () => {
      this.#showUpTo(Math.max(this.#limit, found + 1));
      reveal(this.body.children[found].querySelector("button"), "center");
    }]];
  }

  /** A click sorts figures from the largest and text from A; the next reverses; the third undoes. */
  #sortBy(column) {
    const first = this.section.headings[column].is_text ? 1 : -1;
    if (column !== this.#column) [this.#column, this.#direction] = [column, first];
    else if (this.#direction === first) this.#direction = -first;
    else this.#column = null;
    for (const head of this.heads) head.removeAttribute("aria-sort");
    this.heads[this.#column]?.setAttribute("aria-sort", this.#direction > 0 ? "ascending" : "descending");
    this.#draw();
  }

  #showUpTo(limit) {
    this.#limit = limit;
    this.#draw();
  }

  #listed() {
    const found = this.rows.filter((row) => row.cells.some(matches) || matches(row.place.name));
    if (this.#column === null) return found;
    return sorted(found, this.#column, this.section.headings[this.#column].is_text, this.#direction);
  }

  #draw() {
    const listed = this.#listed();
    // Indentation means "inside the row above", which only holds in the full, unsorted table.
    const isTree = this.#column === null && !state.query;
    const limit = listed.length <= this.#limit + 5 ? Infinity : this.#limit;
    fill(this.body, listed.slice(0, limit).map((row) => this.#line(row, isTree)));
    fill(this.more,
      state.query && `${listed.length} of ${counted(this.rows.length, "row")} match. `,
      listed.length > limit && button(`Show all ${counted(listed.length, "row")}`, () => this.#showUpTo(Infinity)));
    this.highlight();
    return listed.length;
  }

  #line(row, isTree) {
    const [name, ...cells] = row.cells;
    const swatch = knownNames.has(row.place.name) && element("i", { style: { background: colourOf(row.place.name) } });
    const indent = { "padding-left": `${0.6 + (isTree ? row.depth : 0)}em` };
    const line = element("tr", { onclick: () => this.#choose(row) },
      element("th", { scope: "row", style: indent }, name && button([swatch, breakable(name)])),
      cells.map((cell, index) => this.#cell(cell, this.section.headings[index + 1])));
    return Object.assign(line, { row });
  }

  #cell(text, heading) {
    if (heading.is_text) return element("td", {}, breakable(text));
    const isShare = /^[\d.]+%$/.test(text);
    return element("td", { class: isShare ? "figure share" : "figure", style: isShare && { "--share": text } }, text);
  }

  #choose(row) {
    const facts = this.section.headings.map(({ title }, column) => [title, row.cells[column]]);
    row.table = this;
    select({ ...row.place, row, title: row.cells[0], facts: facts.slice(1).filter(([, cell]) => cell) });
  }
}
