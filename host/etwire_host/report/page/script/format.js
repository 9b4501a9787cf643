// Figures and names as people read them. Nothing here touches the document.

const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["us", 1e3], ["ns", 1]];
const SIZE_UNITS = [["EB", 1e18], ["PB", 1e15], ["TB", 1e12], ["GB", 1e9], ["MB", 1e6], ["kB", 1e3], ["B", 1]];
const SCALE_OF = new Map([...TIME_UNITS, ...SIZE_UNITS, ["k", 1e3], ["M", 1e6], ["G", 1e9]]);
const FEWEST_LETTERS = 6; // a name cut shorter than this tells nothing

function unitFor(value, units) {
  return units.find(([, size]) => Math.abs(value) >= size * 0.9995) ?? units.at(-1);
}

function withUnit(value, units) {
  const [unit, size] = unitFor(value, units);
  const scaled = Math.abs(value / size);
  const decimals = size === 1 || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
  return `${(value / size).toFixed(decimals)} ${unit}`;
}

export const duration = (ns) => withUnit(ns, TIME_UNITS);
export const byteSize = (bytes) => withUnit(bytes, SIZE_UNITS);

/** A time on the axis, with enough decimals to tell it from one that is `step` later. */
export function moment(ns, step) {
  if (ns === 0) return "0";
  const [unit, size] = unitFor(Math.max(Math.abs(ns), step), TIME_UNITS);
  const decimals = Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
  return `${(ns / size).toFixed(Math.max(decimals, 0))} ${unit}`;
}

export function percent(part, whole) {
  if (!part || !whole) return "0%";
  return part / whole < 0.0005 ? "<0.1%" : `${((100 * part) / whole).toFixed(1)}%`;
}

export function number(value) {
  const isLarge = Math.abs(value) >= 1e4 && Math.abs(value) < 1e15;
  return isLarge ? Math.round(value).toLocaleString("en") : String(+value.toPrecision(5));
}

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A counter's value. The units "bytes" and "ns" get prefixes; any other is only appended. */
export function quantity(value, unit) {
  if (unit === "bytes") return byteSize(value);
  if (unit === "ns") return duration(value);
  if (unit.startsWith("%")) return `${number(value)}${unit}`;
  return unit ? `${number(value)} ${unit}` : number(value);
}

/** The number that a table's cell starts with, such as 1200 for "1.20 us", or NaN. */
export function figureIn(cell) {
  const found = /^([<>~±+ ]*)(-?(?:inf\b|\d[\d,]*\.?\d*(?:e[-+]?\d+)?)) ?([a-zA-Z]*)/.exec(cell);
  if (!found) return NaN;
  const value = Number(found[2].replaceAll(",", "").replace("inf", "Infinity"));
  return value * (SCALE_OF.get(found[3]) ?? 1) * (found[1].includes("<") ? 0.5 : 1);
}

/** About `count` round times between two others, and the step between them. */
export function ticks(from, to, count) {
  const rough = Math.max((to - from) / count, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const times = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) times.push(n * step);
  return { step, times };
}

/** The first words of a view's title, for a link to it. */
export const shortTitle = (title) => title.split(/, |; |: (?=the)| \(| for over /)[0].replace(/ of [\d,]+(?= runs)/, "");

/** A dotted name, then the same with one leading part after another left off. */
function endings(name) {
  const cuts = [...name.matchAll(/(?:\.|\/|::)(?=[^.:/])/g)];
  return [name, ...cuts.map((cut) => name.slice(cut.index + cut[0].length))];
}

/**
 * Makes a function that shortens one of `names` until `fits` accepts it.
 *
 * Leading parts go first, for as long as no other name ends in what is left. After that the
 * middle goes, since similar names tend to differ at their ends.
 */
export function shortener(names) {
  const users = new Map();
  for (const ending of [...new Set(names)].flatMap(endings)) {
    users.set(ending, (users.get(ending) ?? 0) + 1);
  }
  // Such a part says nothing alone, as in "convolution.out", "features.3" and "app.<module>".
  const isBare = (ending) => /^(out|default|\d+|<\w+>)$/.test(ending);
  return (name, fits) => {
    const choices = endings(name).filter((e) => e === name || (!(users.get(e) > 1) && !isBare(e)));
    const whole = choices.find(fits);
    if (whole !== undefined) return whole;
    const letters = [...choices.at(-1)];
    const without = (kept) => {
      const tail = Math.ceil(kept / 2);
      return `${letters.slice(0, kept - tail).join("")}…${letters.slice(-tail).join("")}`;
    };
    let [low, high] = [FEWEST_LETTERS - 1, letters.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (fits(without(middle))) low = middle;
      else high = middle;
    }
    return low >= FEWEST_LETTERS ? without(low) : "";
  };
}
