// The flame graph: callers above their callees, each as wide as its total time.

import { button, element, fill, fitsIn, note, onWidth, reveal } from "etwire/dom.js";
import { counted, duration, percent } from "etwire/format.js";
import { colourOf, matches, select, shorten, state } from "etwire/state.js";

const ROW_HEIGHT = 22;
const NARROWEST = 1; // in pixels; a zoom shows the calls that are narrower

/** A copy of a call in which its waits, and those of its callees, take no time. */
function withoutWaiting(call) {
  const children = call.children.map(withoutWaiting);
  const sum = (calls) => calls.reduce((total, each) => total + each.total, 0);
  const total = call.is_wait ? 0 : call.total - sum(call.children) + sum(children);
  return { ...call, total, children: children.filter((each) => each.total > 0).sort((a, b) => b.total - a.total) };
}

export class Flame {
  title = "Flame graph";
  #zoom = null;

  /** Each tree is a call whose name is its thread's, and whose children are the outermost calls. */
  constructor({ trees, notes }) {
    const working = trees.map(withoutWaiting).filter((tree) => tree.total > 0);
    const hasWaits = trees.some((tree) => withoutWaiting(tree).total < tree.total);
    const toggle = element("input", { type: "checkbox", onchange: () => this.#use(toggle.checked ? trees : working) });
    this.banner = element("p", { class: "zoomed", role: "status", hidden: true });
    this.charts = element("div");
    this.element = element("section", { class: "flame" },
      element("h2", {}, this.title, element("small", {}, "Width is total time, on one scale. Choose a call to zoom in.")),
      hasWaits && working.length > 0 && element("label", {}, toggle, " Include the time spent waiting"),
      this.banner, this.charts, notes.map(note));
    this.#use(working.length ? working : trees);
    onWidth(this.charts, () => this.#draw());
  }

  #use(trees) {
    this.trees = trees;
    this.calls = [];
    const adopt = (call, tree) => call.children.forEach((child) => {
      this.calls.push(Object.assign(child, { parent: call, tree }));
      adopt(child, tree);
    });
    for (const tree of trees) adopt(tree, tree);
    this.#zoomTo(null);
  }

  search() {
    this.highlight();
    return this.calls.filter((call) => matches(call.name)).length;
  }

  highlight() {
    for (const frame of this.charts.querySelectorAll("button")) {
      frame.classList.toggle("dimmed", !matches(frame.call.name));
      frame.classList.toggle("selected", frame.call.name === state.selection?.name);
    }
  }

  routes({ name, call }) {
    const [widest] = this.calls.filter((each) => each.name === name).sort((a, b) => b.total - a.total);
    if (!widest || call) return [];
    return [["Flame graph", () => {
      this.#zoomTo(widest);
      reveal(this.element);
    }]];
  }

  back() {
    const wasZoomed = this.#zoom !== null;
    if (wasZoomed) this.#zoomTo(null);
    return wasZoomed;
  }

  #zoomTo(call) {
    const hadFocus = this.element.contains(document.activeElement);
    const focus = call ?? this.#zoom;
    this.#zoom = call;
    this.banner.hidden = !call;
    if (call) {
      const share = `${percent(call.total, call.tree.total)} of ${call.tree.name}`;
      fill(this.banner, `Zoomed in on ${call.name}: the full width is ${duration(call.total)}, ${share}. `,
        button("Zoom out (Esc)", () => this.back()));
    }
    this.#draw();
    const frames = [...this.charts.querySelectorAll("button")];
    if (hadFocus) frames.find((frame) => frame.call === focus)?.focus({ preventScroll: true });
  }

  #draw() {
    const scale = this.#zoom?.total ?? Math.max(...this.trees.map((tree) => tree.total));
    const trees = this.#zoom ? [this.#zoom.tree] : this.trees;
    fill(this.charts, trees.map((tree) => [
      element("h3", {}, `${tree.name}: ${duration(tree.total)}`),
      this.#chart(tree, scale || 1),
    ]));
    this.highlight();
  }

  #chart(tree, scale) {
    const pixels = this.charts.clientWidth;
    const frames = [];
    let levels = 0;
    const add = (call, level, left, width, isCaller) => {
      frames.push(this.#frame(call, level, left, width, pixels, isCaller));
      levels = Math.max(levels, level + 1);
    };
    const addChildren = (parent, level, left, width) => {
      // Spans that cross each other add up to more than their parent.
      const room = Math.max(parent.total, parent.children.reduce((sum, call) => sum + call.total, 0));
      for (const call of parent.children) {
        const own = (width * call.total) / room;
        if (own * pixels >= NARROWEST || (level === 0 && call === parent.children[0])) {
          add(call, level, left, own, false);
          addChildren(call, level + 1, left, own);
        }
        left += own;
      }
    };
    const path = [];
    for (let call = this.#zoom; call?.parent; call = call.parent) path.unshift(call);
    path.forEach((call, level) => add(call, level, 0, 1, call !== this.#zoom));
    const top = this.#zoom ?? tree;
    addChildren(top, path.length, 0, top.total / scale);
    return element("div", { class: "frames", style: { height: `${levels * ROW_HEIGHT}px` } }, frames);
  }

  #frame(call, level, left, width, pixels, isCaller) {
    const facts = [
      ["total", `${duration(call.total)} (${percent(call.total, call.tree.total)} of ${call.tree.name})`],
      ["self", duration(call.self)],
      ...(call.count ? [["count", counted(call.count, "call")]] : []),
    ];
    const summary = `${call.name}: ${facts.map((fact) => fact.join(" ")).join(", ")}`;
    const withTime = `${call.name}  ${duration(call.total)}`;
    const fits = fitsIn(width * pixels - 8);
    const choose = () => {
      this.#zoomTo(call.total ? call : null);
      select({ name: call.name, call, title: call.name, facts });
    };
    const style = { left: `${100 * left}%`, width: `${100 * width}%`, top: `${level * ROW_HEIGHT}px`, "background-color": colourOf(call.name) };
    const label = fits(withTime) ? withTime : shorten(call.name, fits);
    const frame = button(label, choose, { class: isCaller && "caller", title: summary, "aria-label": summary, style });
    return Object.assign(frame, { call });
  }
}
