// The timeline: every thread, counter and gap of one boot on one axis, with zoom and pan.

import { unpack } from "etwire/columns.js";
import { button, element, fill, note, onWidth, reveal } from "etwire/dom.js";
import { duration, moment, ticks } from "etwire/format.js";
import { listenForGestures } from "etwire/gestures.js";
import { BarLane, PlotLane } from "etwire/lanes.js";
import { data, matches, select, state } from "etwire/state.js";

const SHORTEST_RANGE = 10; // nanoseconds
const HELP = "Drag to pan. Pinch, double-click or Ctrl+wheel to zoom. Keys: arrows go from span to " +
  "span, Enter zooms to one, + and − zoom, Shift+arrows pan, Esc shows everything.";

export class Timeline {
  title = "Timeline";
  #isDrawPending = false;

  static async load(timeline) {
    const unpacking = Object.entries(timeline.columns).map(async ([key, packed]) => [key, await unpack(packed)]);
    return new Timeline(timeline, Object.fromEntries(await Promise.all(unpacking)));
  }

  /** Boots share no clock, so each is a timeline of its own, and one is shown at a time. */
  constructor({ boots, notes }, columns) {
    Object.assign(this, { boots, columns });
    this.#indexNames();
    this.chooser = element("select", { "aria-label": "Boot", hidden: boots.length < 2, onchange: () => this.#open(+this.chooser.value) },
      boots.map((boot, number) => element("option", { value: number }, boot.title)));
    this.status = element("output", { class: "range" });
    this.axis = element("div", { class: "axis" });
    this.stack = element("div");
    this.overlay = element("div", { class: "overlay" });
    this.cursor = element("div", { class: "cursor", hidden: true });
    this.tip = element("div", { class: "tip", hidden: true });
    this.surface = element("div", { class: "surface", tabindex: 0, role: "application", "aria-label": `Timeline. ${HELP}`, onkeydown: (event) => this.#press(event) },
      this.axis, this.stack, this.overlay, this.cursor, this.tip);
    const controls = element("p", { class: "controls" }, this.chooser,
      button("+", () => this.#zoom(2), { "aria-label": "Zoom in" }),
      button("−", () => this.#zoom(0.5), { "aria-label": "Zoom out" }),
      button("Show all", () => this.back()), this.status);
    this.element = element("section", { class: "timeline" },
      element("h2", {}, this.title), controls, this.surface, element("p", { class: "note help" }, HELP), notes.map(note));

    listenForGestures(this.surface, {
      pan: (by) => this.#pan(by),
      zoom: (factor, at) => this.#zoom(factor, at),
      point: (event) => this.#point(event),
      pick: (event) => this.#choose(this.#under(event)),
    });
    onWidth(this.surface, () => this.#draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
    this.#open(0);
  }

  search() {
    this.#drawSoon();
    const plots = this.boots.flatMap((boot) => boot.lanes).filter((lane) => lane.samples && matches(lane.title));
    return data.names.reduce((sum, name, n) => sum + (matches(name) ? this.counts[n] : 0), plots.length);
  }

  highlight() {
    this.#drawSoon();
  }

  routes({ name, timeline, start, end, bar }) {
    // A board's own layers, such as "conv@2", share the bars of their span's name.
    const numbers = [name, name?.replace(/@\d+$/, "")].map((each) => data.names.indexOf(each));
    const number = numbers.find((each) => this.counts[each]);
    const count = this.counts[number] ?? 0;
    const routes = [];
    if (start !== undefined) {
      routes.push([bar ? "Zoom to it" : "Timeline", () => this.#visit(timeline, start, end ?? start)]);
    } else if (count) {
      routes.push(["Timeline", () => this.#visitLongest(number)]);
    }
    if (bar && count > 1) {
      routes.push(["Previous", () => this.#visitNext(number, start, -1)]);
      routes.push(["Next", () => this.#visitNext(number, start, 1)]);
      routes.push(["Longest", () => this.#visitLongest(number)]);
    }
    return routes;
  }

  back() {
    const wasZoomed = this.#isZoomed();
    this.#show(this.boot.first, this.whole);
    return wasZoomed;
  }

  /** Counts each name's bars, and finds its longest, for the search and for links. */
  #indexNames() {
    const { name, length } = this.columns;
    this.counts = new Uint32Array(data.names.length);
    this.longest = new Int32Array(data.names.length);
    for (let i = 0; i < name.length; i++) {
      if (!this.counts[name[i]]++ || length[i] > length[this.longest[name[i]]]) this.longest[name[i]] = i;
    }
  }

  #open(number) {
    if (number === this.number) return;
    this.chooser.value = this.number = number;
    this.boot = this.boots[number];
    this.whole = Math.max(this.boot.last - this.boot.first, SHORTEST_RANGE);
    this.lanes = this.boot.lanes.map((lane) => new (lane.samples ? PlotLane : BarLane)(lane, this.columns));
    this.rows = this.lanes.flatMap((lane) => lane.rows.map((row, level) => ({ lane, level, row })));
    fill(this.stack, this.lanes.map((lane) => lane.element));
    this.#show(this.boot.first, this.whole);
  }

  #isZoomed() {
    return this.to - this.from < this.whole * 0.999999;
  }

  #show(from, length) {
    length = Math.min(Math.max(length, SHORTEST_RANGE), this.whole);
    this.from = Math.min(Math.max(from, this.boot.first), this.boot.first + this.whole - length);
    this.to = this.from + length;
    const [first, last] = [this.from, this.to].map((time) => moment(time, length / 100));
    this.status.classList.toggle("zoomed", this.#isZoomed());
    this.status.textContent = this.#isZoomed()
      ? `Zoomed in on ${duration(length)} of ${duration(this.whole)}: ${first} to ${last}`
      : `All ${duration(this.whole)}`;
    this.#drawSoon();
  }

  #zoom(factor, at = this.#centre()) {
    const length = this.to - this.from;
    const next = Math.max(length / factor, SHORTEST_RANGE);
    this.#show(this.from + at * (length - next), next);
  }

  /** Where buttons and keys zoom: at the selection if it is in sight, else in the middle. */
  #centre() {
    const { start, end = start } = state.selection ?? {};
    const share = ((start + end) / 2 - this.from) / (this.to - this.from);
    return share >= 0 && share <= 1 ? share : 0.5;
  }

  #pan(by) {
    this.#show(this.from + by * (this.to - this.from), this.to - this.from);
  }

  #visit(timeline, start, end) {
    this.#open(timeline);
    const margin = end > start ? (end - start) / 8 : this.whole / 100;
    this.#show(start - margin, end - start + 2 * margin);
    reveal(this.element);
    this.surface.focus({ preventScroll: true });
    state.selection?.bar?.lane.element.scrollIntoView({ block: "nearest" });
  }

  #visitBar(lane, level, index) {
    this.#choose(lane.describe(level, index));
    this.#visit(this.number, state.selection.start, state.selection.end);
  }

  #visitLongest(name) {
    const wanted = this.longest[name];
    this.boots.forEach((boot, number) => boot.lanes.forEach((lane, place) => lane.rows?.forEach(([first, past], level) => {
      if (wanted < first || wanted >= past) return;
      this.#open(number);
      this.#visitBar(this.lanes[place], level, wanted - first);
    })));
  }

  #visitNext(name, time, direction) {
    let [best, least] = [null, Infinity];
    for (const { lane, level, row } of this.rows) {
      for (let index = 0; index < row.count; index++) {
        const distance = direction * (row.start[index] - time);
        if (row.name[index] === name && distance > 0 && distance < least) [best, least] = [[lane, level, index], distance];
      }
    }
    if (best) this.#visitBar(...best);
  }

  #choose(selection) {
    select(selection && { ...selection, timeline: this.number });
    for (const lane of this.lanes) lane.read(selection?.start ?? null);
  }

  #range() {
    return { from: this.from, to: this.to, width: this.surface.clientWidth };
  }

  #timeAt(event) {
    const box = this.surface.getBoundingClientRect();
    return this.from + ((event.clientX - box.left) / box.width) * (this.to - this.from);
  }

  #under(event) {
    const lane = this.lanes.find((each) => each.canvas === event.target);
    return lane?.at(this.#timeAt(event), event.clientY - lane.canvas.getBoundingClientRect().top, this.#range()) ?? null;
  }

  #point(event) {
    const found = event && this.#under(event);
    this.cursor.hidden = !event;
    this.tip.hidden = !found || event.pointerType === "touch";
    for (const lane of this.lanes) lane.read(event ? this.#timeAt(event) : state.selection?.start ?? null);
    if (!event) return;
    const box = this.surface.getBoundingClientRect();
    const x = event.clientX - box.left;
    this.cursor.style.left = `${x}px`;
    if (!found) return;
    fill(this.tip, element("b", {}, found.title), found.facts.map((fact) => element("span", {}, fact.join(" "))));
    this.tip.style.left = `${Math.max(Math.min(x + 12, box.width - this.tip.offsetWidth), 0)}px`;
    this.tip.style.top = `${event.clientY - box.top + 16}px`;
  }

  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const chosen = state.selection?.bar;
    const across = (direction) => (event.shiftKey ? this.#pan(direction / 5) : this.#move(direction, 0));
    const action = {
      "+": () => this.#zoom(2),
      "=": () => this.#zoom(2),
      "-": () => this.#zoom(0.5),
      ArrowLeft: () => across(-1),
      ArrowRight: () => across(1),
      ArrowUp: () => this.#move(0, -1),
      ArrowDown: () => this.#move(0, 1),
      Enter: () => chosen && this.#visit(this.number, state.selection.start, state.selection.end),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  }

  /** Selects the next bar in its row, or the nearest in the next row, and keeps it in sight. */
  #move(across, down) {
    const { bar, start = this.from } = state.selection ?? {};
    const here = this.rows.findIndex(({ lane, level }) => lane === bar?.lane && level === bar.level);
    const next = this.rows[here < 0 ? 0 : here + down];
    if (!next) return;
    const index = here < 0 || down ? next.row.nearest(start, Infinity) : bar.index + across;
    if (index < 0 || index >= next.row.count) return;
    this.#choose(next.lane.describe(next.level, index));
    const length = this.to - this.from;
    if (state.selection.end < this.from || state.selection.start > this.to) this.#show(state.selection.start - length / 2, length);
    next.lane.element.scrollIntoView({ block: "nearest" });
  }

  #drawSoon() {
    if (!this.#isDrawPending) requestAnimationFrame(() => this.#draw());
    this.#isDrawPending = true;
  }

  #draw() {
    this.#isDrawPending = false;
    const range = this.#range();
    if (!range.width) return;
    for (const lane of this.lanes) lane.draw(range);

    const shareOf = (time) => Math.min(Math.max((time - this.from) / (this.to - this.from), 0), 1);
    const { step, times } = ticks(this.from, this.to, Math.max(range.width / 110, 2));
    fill(this.axis, times.map((time) => element("span", { style: { left: `${100 * shareOf(time)}%` } }, moment(time, step))));

    const chosen = state.selection;
    const stretches = this.boot.gaps.map((gap) => ({ ...gap, kind: "gap" }));
    if (chosen?.timeline === this.number && chosen.start !== undefined && !chosen.bar) {
      stretches.push({ start: chosen.start, end: chosen.end ?? chosen.start, kind: "chosen" });
    }
    fill(this.overlay, stretches.filter(({ start, end }) => end >= this.from && start <= this.to).map(({ start, end, kind, title }) => {
      const style = { left: `${100 * shareOf(start)}%`, width: `${100 * (shareOf(end) - shareOf(start))}%` };
      return element("div", { class: kind, style }, title && element("span", {}, title));
    }));
  }
}
