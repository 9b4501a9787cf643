// The program's source, with each line's figures beside it.

import { button, element, fill, note, reveal } from "etwire/dom.js";
import { counted } from "etwire/format.js";
import { matches, select, state } from "etwire/state.js";

const CONTEXT = 3; // lines shown on each side of one that has figures

export class Source {
  title = "Source";

  /** A file has `lines` of text, and `figures` by line number: { cells, share, name }. */
  constructor({ files, headings, notes }) {
    this.listings = new Map(files.map((file, place) => [file.name, new Listing(file, headings, place < 2)]));
    this.element = element("section", { class: "source" },
      element("h2", {}, this.title), [...this.listings.values()].map((listing) => listing.element), notes.map(note));
  }

  search() {
    return [...this.listings.values()].reduce((sum, listing) => sum + listing.search(), 0);
  }

  highlight() {
    for (const listing of this.listings.values()) listing.highlight();
  }

  routes({ file, line, isInSource }) {
    const listing = this.listings.get(file);
    if (isInSource || !listing || !(line <= listing.file.lines.length)) return [];
    return [[`${file}:${line}`, () => listing.visit(Math.max(line, 1))]];
  }
}

class Listing {
  constructor(file, headings, isOpen) {
    Object.assign(this, { file, headings, unfolded: new Set(), found: [] });
    for (const line of Object.keys(file.figures)) this.#unfold(line - CONTEXT, +line + CONTEXT);
    this.body = element("tbody");
    const heads = [...headings, "line"].map((title) => element("th", { scope: "col", class: "figure" }, title));
    const table = element("table", {}, element("thead", {}, element("tr", {}, heads, element("th"))), this.body);
    this.element = element("details", { open: isOpen },
      element("summary", {}, element("b", {}, file.name), ` ${file.summary}`),
      element("div", { class: "scrolls", tabindex: 0 }, table));
    this.#draw();
    addEventListener("beforeprint", () => (this.element.open = true));
  }

  search() {
    const numbers = this.file.lines.map((_, index) => index + 1);
    this.found = state.query ? numbers.filter((line) => matches(this.file.lines[line - 1])) : [];
    if (this.found.length) this.element.open = true;
    this.#draw();
    return this.found.length;
  }

  highlight() {
    const { file, line } = state.selection ?? {};
    for (const row of this.body.children) row.classList.toggle("selected", file === this.file.name && row.line === line);
  }

  visit(line) {
    this.#unfold(line - CONTEXT, line + 4 * CONTEXT);
    this.element.open = true;
    this.#draw();
    reveal([...this.body.children].find((row) => row.line === line), "center");
  }

  #unfold(first, last) {
    for (let line = first; line <= last; line++) this.unfolded.add(line);
  }

  #draw() {
    const found = new Set(this.found);
    const isShown = (line) => this.unfolded.has(line) || found.has(line);
    const rows = [];
    for (let line = 1; line <= this.file.lines.length; line++) {
      let last = line;
      while (!isShown(line) && last < this.file.lines.length && !isShown(last + 1)) last++;
      if (last - line < CONTEXT) {
        rows.push(this.#row(line, found.has(line)));
      } else {
        rows.push(this.#fold(line, last));
        line = last;
      }
    }
    fill(this.body, rows);
    this.highlight();
  }

  #fold(first, last) {
    const open = () => {
      this.#unfold(first, last);
      this.visit(first);
    };
    return element("tr", { class: "fold" }, element("td", { colspan: this.headings.length + 1 }),
      element("td", {}, button(`Show ${counted(last - first + 1, "line")} without figures`, open)));
  }

  #row(line, isFound) {
    const figures = this.file.figures[line];
    const cells = figures?.cells ?? this.headings.map(() => "");
    const facts = this.headings.map((title, column) => [title, cells[column]]).filter(([, cell]) => cell);
    const choose = () => select({ name: figures.name, file: this.file.name, line, isInSource: true, title: `${this.file.name}:${line}`, facts });
    const row = element("tr", { class: isFound && "found", onclick: figures && choose },
      cells.map((cell) => element("td", { class: "figure" }, cell)),
      element("th", { scope: "row", class: "figure" }, figures ? button(String(line)) : String(line)),
      element("td", { class: "code share", style: { "--share": `${100 * (figures?.share ?? 0)}%` } }, this.file.lines[line - 1]));
    return Object.assign(row, { line });
  }
}
