// Looks at the interpreter's stack from outside the emulated chip, which costs the chip no time.
// outside_sampler.py gives the orders, as lines of JSON.
import fs from "node:fs";

const RAM = 0x20000000;
const DEEPEST = 64;

let alarm = null;
let counts = {};

/** `top` holds the newest handler buffer. Each links to the one before, and names its frame. */
function sample(chip, { top, frame, collecting }) {
  const isRam = (address) => address >= RAM && address + 4 <= RAM + chip.sram.length;
  const word = (address) => (isRam(address) ? chip.sramView.getUint32(address - RAM, true) : 0);
  const functions = [word(collecting) & 0xffff];
  for (let buffer = word(top); buffer && functions.length < DEEPEST; buffer = word(buffer)) {
    functions.push(word(word(buffer + frame)));
  }
  counts[functions] = (counts[functions] ?? 0) + 1;
}

/** Writes the memory and the samples so far to `order.file`. With `order.layout`, starts anew. */
export function obey(chip, order) {
  const memory = Buffer.from(chip.sram).toString("base64");
  fs.writeFileSync(`${order.file}.new`, JSON.stringify({ memory, counts }));
  fs.renameSync(`${order.file}.new`, order.file);
  alarm?.cancel();
  counts = {};
  if (!order.layout) return;
  // Random intervals keep the samples out of step with the program.
  const wait = () => alarm.schedule(order.layout.interval * (0.5 + Math.random()));
  alarm = chip.clock.createAlarm(() => {
    sample(chip, order.layout);
    wait();
  });
  wait();
}
