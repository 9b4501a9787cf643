// The lanes of the timeline: how each kind is drawn, and what lies under the pointer.
//
// A `range` is the stretch of time on show: { from, to, width }, with the width in pixels.

import { accumulate, firstAtLeast } from "etwire/columns.js";
import { element, fitsIn, freshCanvas, themeColour } from "etwire/dom.js";
import { duration, moment, percent, quantity } from "etwire/format.js";
import { colourOf, data, matches, shorten, state } from "etwire/state.js";

const ROW_HEIGHT = 20;
const PLOT_HEIGHT = 56;
const NARROWEST_BAR = 2; // in pixels
const REACH = 4; // how many pixels the pointer may miss a bar by
const INK = "#1c2330"; // bars are light in both themes
const FULL = 255; // a bar's `fill` is the share of it that was busy, out of this

const LENGTH_LABELS = { unended: "lasts at least", estimates: "lasts about" };

const pixelOf = (time, range) => ((time - range.from) * range.width) / (range.to - range.from);

/** Bars at one depth of one thread, in the order of their starts. */
export class BarRow {
  constructor(columns, [first, past]) {
    for (const key of ["length", "name", "fill"]) this[key] = columns[key].subarray(first, past);
    this.start = accumulate(columns.step.slice(first, past));
    this.count = past - first;
    // Bars may overlap, so a search for the first visible one needs the latest end so far.
    this.reach = new Float64Array(this.count);
    for (let i = 0, latest = 0; i < this.count; i++) {
      this.reach[i] = latest = Math.max(latest, this.start[i] + this.length[i]);
    }
  }

  /** The index of the bar at a time or nearest to it, if it is within `slack`; else -1. */
  nearest(time, slack) {
    const after = firstAtLeast(this.start, time);
    let [best, least] = [-1, slack];
    for (const i of [firstAtLeast(this.reach, time), after - 1, after]) {
      const distance = Math.max(this.start[i] - time, time - this.start[i] - this.length[i], 0);
      if (distance <= least) [best, least] = [i, distance];
    }
    return best;
  }
}

class Lane {
  constructor(title) {
    this.canvas = element("canvas", { role: "img", "aria-label": title });
    this.reading = element("output");
    this.element = element("div", { class: "lane" }, element("h3", {}, title, this.reading), this.canvas);
  }
}

export class BarLane extends Lane {
  constructor({ title, kind, rows }, columns) {
    super(title);
    Object.assign(this, { title, kind });
    this.rows = rows.map((bounds) => new BarRow(columns, bounds));
    this.element.classList.add(kind);
  }

  draw(range) {
    const pen = freshCanvas(this.canvas, range.width, this.rows.length * ROW_HEIGHT);
    const own = { sending: "sending", pauses: "pause", runs: "run" }[this.kind];
    const ownColour = own && themeColour(own);
    const paint = (name) => ownColour ?? colourOf(data.names[name]);
    const isMatch = state.query ? data.names.map(matches) : null;
    this.rows.forEach((row, level) => this.#drawRow(pen, row, level * ROW_HEIGHT, range, paint, isMatch));

    const chosen = state.selection?.bar;
    if (chosen?.lane === this) {
      const [left, right] = [state.selection.start, state.selection.end].map((time) =>
        Math.min(Math.max(pixelOf(time, range), -5), range.width + 5));
      Object.assign(pen, { globalAlpha: 1, lineWidth: 2, strokeStyle: themeColour("ink") });
      pen.strokeRect(left, chosen.level * ROW_HEIGHT + 1, Math.max(right - left, 1), ROW_HEIGHT - 2);
    }
  }

  /**
   * Bars too narrow to draw are pooled for each pixel, into a column as tall as the share of that
   * pixel's time which they cover. So a rare short span shows, but never looks like a busy stretch.
   */
  #drawRow(pen, row, top, range, paint, isMatch) {
    const scale = range.width / (range.to - range.from);
    const tall = ROW_HEIGHT - 1;
    const covered = new Float64Array(range.width + 1);
    const longest = new Float64Array(range.width + 1).fill(-1);
    const nameAt = new Int32Array(range.width + 1);
    for (let i = firstAtLeast(row.reach, range.from); i < row.count && row.start[i] <= range.to; i++) {
      const name = row.name[i];
      const busy = row.fill[i] / FULL;
      const left = Math.max((row.start[i] - range.from) * scale, 0);
      const right = Math.min((row.start[i] + row.length[i] - range.from) * scale, range.width);
      if (right - left >= NARROWEST_BAR) {
        const height = Math.max(tall * busy, 1);
        pen.globalAlpha = !isMatch || isMatch[name] ? 1 : 0.25;
        pen.fillStyle = paint(name);
        pen.fillRect(left, top + tall - height, right - left - 0.5, height);
        if (right - left > 24 && busy === 1 && !["sending", "pauses"].includes(this.kind)) {
          pen.fillStyle = INK;
          pen.fillText(shorten(data.names[name], fitsIn(right - left - 8)), left + 4, top + tall / 2 + 1);
        }
      } else if (right >= left) {
        const weight = right - left + (isMatch?.[name] ? NARROWEST_BAR : 0); // a match gives its colour
        for (let x = Math.floor(left); x === Math.floor(left) || x < right; x++) {
          covered[x] += (Math.min(right, x + 1) - Math.max(left, x)) * busy;
          if (weight > longest[x]) {
            longest[x] = weight;
            nameAt[x] = name;
          }
        }
      }
    }
    const least = { sending: 1, pauses: 2, marks: tall }[this.kind] ?? 4;
    for (let x = 0; x <= range.width; x++) {
      if (longest[x] < 0) continue;
      const isFound = isMatch?.[nameAt[x]];
      const height = isFound ? tall : Math.max(Math.min(covered[x], 1) * tall, least);
      const isFaint = least === 1 && covered[x] * tall < 1;
      pen.globalAlpha = (isMatch && !isFound) || isFaint ? 0.25 : 1;
      pen.fillStyle = paint(nameAt[x]);
      pen.fillRect(Math.min(x, range.width - 1), top + tall - height, this.kind === "marks" ? 2 : 1, height);
    }
  }

  /** The selection for the bar at a time and a height, or null. */
  at(time, y, range) {
    const level = Math.min(Math.max(Math.floor(y / ROW_HEIGHT), 0), this.rows.length - 1);
    const index = this.rows[level].nearest(time, (REACH * (range.to - range.from)) / range.width);
    return index < 0 ? null : this.describe(level, index);
  }

  describe(level, index) {
    const row = this.rows[level];
    const [name, start, length] = [data.names[row.name[index]], row.start[index], row.length[index]];
    const facts = [["at", moment(start, Math.max(length, start / 1e4) / 100)]];
    if (this.kind !== "marks") facts.push([LENGTH_LABELS[this.kind] ?? "lasts", duration(length)]);
    if (row.fill[index] < FULL) facts.push(["busy", percent(row.fill[index], FULL)]);
    if (this.kind === "spans") facts.push(["on", this.title]);
    return { name, title: name, facts, start, end: start + length, bar: { lane: this, level, index } };
  }

  read() {}
}

/** A value over time. It holds from one sample to the next. */
export class PlotLane extends Lane {
  rows = [];

  constructor({ title, unit, samples: [first, past], low, high, bottom }, columns) {
    super(title);
    Object.assign(this, { title, unit, low, high, bottom });
    this.time = accumulate(columns.sample_step.slice(first, past));
    this.value = columns.value.subarray(first, past);
    this.element.classList.add("plot");
    this.read(null);
  }

  draw(range) {
    const pen = freshCanvas(this.canvas, range.width, PLOT_HEIGHT);
    // Halves, because the difference of two doubles may overflow.
    const spread = this.high / 2 - this.bottom / 2;
    const heightOf = (value) => PLOT_HEIGHT - 4 - (spread ? (value / 2 - this.bottom / 2) / spread : 0.5) * (PLOT_HEIGHT - 8);
    const first = Math.max(firstAtLeast(this.time, range.from) - 1, 0);
    const past = Math.min(firstAtLeast(this.time, range.to) + 1, this.time.length);
    pen.globalAlpha = matches(this.title) ? 1 : 0.25;
    pen.strokeStyle = pen.fillStyle = themeColour("accent");
    pen.lineWidth = 1.5;
    pen.lineJoin = "round";
    for (let i = first; i < past; i++) {
      const x = Math.min(Math.max(pixelOf(this.time[i], range), -5), range.width + 5);
      if (i > first) pen.lineTo(x, heightOf(this.value[i - 1]));
      pen.lineTo(x, heightOf(this.value[i]));
      if (past - first < range.width / 8) pen.fillRect(x - 2, heightOf(this.value[i]) - 2, 4, 4);
    }
    pen.stroke();
  }

  #sampleAt(time) {
    return firstAtLeast(this.time, time + 0.5) - 1;
  }

  at(time) {
    const index = Math.max(this.#sampleAt(time), 0);
    const start = this.time[index];
    const facts = [["value", quantity(this.value[index], this.unit)], ["at", moment(start, start / 1e6)]];
    return { title: this.title, facts, start, end: start };
  }

  /** Shows the value at a time beside the title, and the range of all values. */
  read(time) {
    const index = time === null ? -1 : this.#sampleAt(time);
    const range = `${quantity(this.low, this.unit.replace(/^%.*/, ""))} to ${quantity(this.high, this.unit)}`;
    this.reading.textContent = index < 0 ? range : `${quantity(this.value[index], this.unit)} (${range})`;
  }
}
