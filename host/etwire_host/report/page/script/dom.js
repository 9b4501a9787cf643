// Building elements. Strings always become text nodes, so a name from a board is never markup.

/** An element. Settings named `on…` are listeners, `style` is an object, the rest attributes. */
export function element(tag, settings = {}, ...children) {
  const made = document.createElement(tag);
  for (const [key, value] of Object.entries(settings)) {
    if (value === undefined || value === null || value === false) continue;
    if (key.startsWith("on")) made.addEventListener(key.slice(2), value);
    else if (key === "style") for (const pair of Object.entries(value)) made.style.setProperty(...pair);
    else made.setAttribute(key, value);
  }
  return fill(made, children);
}

/** Replaces an element's children. Lists are flattened, and null and false are left out. */
export function fill(parent, ...children) {
  const kept = children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
  parent.replaceChildren(...kept);
  return parent;
}

export const button = (label, onclick, settings = {}) =>
  element("button", { type: "button", onclick, ...settings }, label);

export const note = (text) => element("p", { class: "note" }, text);

/** A name that may wrap after its dots, slashes and underscores, and never inside a word. */
export const breakable = (name) =>
  name.split(/(?<=[./_:])(?=[^./_:])/).map((part, place) => [place > 0 && element("wbr"), part]);

/** Scrolls an element into sight, and moves the keyboard's focus with it. */
export function reveal(target, block = "start") {
  if (!target.matches("button, [tabindex]")) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block });
}

/** Clears a canvas to a size in CSS pixels, at the screen's own resolution. */
export function freshCanvas(canvas, width, height) {
  const ratio = devicePixelRatio || 1;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = LABEL_FONT;
  pen.textBaseline = "middle";
  return pen;
}

/** Calls `redraw` whenever the element's width changes, and once at the start. */
export function onWidth(target, redraw) {
  let width = 0;
  new ResizeObserver(() => {
    if (target.clientWidth && target.clientWidth !== width) {
      width = target.clientWidth;
      requestAnimationFrame(redraw);
    }
  }).observe(target);
}

const LABEL_FONT = "12px system-ui, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = LABEL_FONT;
export const fitsIn = (width) => (text) => ruler.measureText(text).width <= width;

export const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
