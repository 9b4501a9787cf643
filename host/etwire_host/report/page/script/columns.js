// Reads the long columns of numbers that packing.py wrote, and searches them.

/** The numbers of one packed column. */
export async function unpack({ count, planes, scale, floats, data }) {
  const text = atob(data);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());

  const values = new Float64Array(count);
  const raw = new Uint8Array(values.buffer);
  for (let plane = 0; plane < planes; plane++) {
    const [first, weight] = [plane * count, 256 ** plane * scale];
    if (floats) for (let i = 0; i < count; i++) raw[8 * i + plane] = bytes[first + i];
    else for (let i = 0; i < count; i++) values[i] += bytes[first + i] * weight;
  }
  return values;
}

/** Turns steps into the times that they add up to, in place. */
export function accumulate(steps) {
  for (let i = 1; i < steps.length; i++) steps[i] += steps[i - 1];
  return steps;
}

/** The first index of an ascending column whose value is at least `wanted`. */
export function firstAtLeast(ascending, wanted) {
  let [low, high] = [0, ascending.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (ascending[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}
