// Runs every 16-bit encoding on emulator_thumb.mjs and on rp2040js, from the same random states.
// Prints how many runs the quick interpreter took on, and the first ones where the two differ.
import { createRequire } from "node:module";
import { attach, runPlain } from "./emulator_thumb.mjs";

const { RP2040 } = createRequire(import.meta.url)(process.argv[2]);
const STATES = 12;
const RAM = 0x20000000;
const SIO = 0xd0000000;
const SECOND_HALVES = [0x8010, 0x8310, 0x8810, 0x8f5f];
const CODE = 0x10001000;
const EDGES = [0, 1, 2, 31, 32, 33, 255, 256, 0x7fffffff, 0x80000000, 0xffffffff, 0xfffffff9];

let seed = 1;
function random(below = 2 ** 32) {
  seed ^= seed << 13;
  seed ^= seed >>> 17;
  seed ^= seed << 5;
  return (seed >>> 0) % below;
}

const kinds = [
  () => random(),
  () => EDGES[random(EDGES.length)],
  () => random(40),
  () => 4 * random(16),
  () => RAM + 64 + 4 * random(64),
  () => RAM + 64 + random(256),
  () => CODE + random(256),
  () => SIO + [0, 0x60, 0x100][random(3)],
];

const [quick, library] = [new RP2040(), new RP2040()];
console.warn = () => {}; // The library remarks on every unused address of a peripheral.
for (let at = 0; at < 2048; at++) {
  library.sram[at] = quick.sram[at] = random(256);
  library.flash[0x1000 + at] = quick.flash[0x1000 + at] = random(256);
}
attach(quick);

const stateOf = ({ core }, cycles) => [...core.registers, core.APSR, core.PM, cycles].join();
const ramOf = ({ sram }) => Buffer.from(sram.buffer, sram.byteOffset, 2048);

let taken = 0;
const differences = [];
for (let op = 0; op < 0x10000 && differences.length < 10; op++) {
  for (let turn = 0; turn < STATES; turn++) {
    const registers = Array.from({ length: 16 }, () => kinds[random(kinds.length)]());
    registers[13] = RAM + 64 + 4 * random(64);
    registers[15] = CODE + 2 * random(2);
    const [flags, next] = [random(16) << 28, SECOND_HALVES[turn] ?? random(0x10000) | (turn & 1) * 0xf800];
    for (const chip of [quick, library]) {
      chip.core.registers.set(registers);
      chip.core.APSR = flags;
      chip.core.PM = flags < 0;
      chip.flashView.setUint32(registers[15] & 0xffffff, op | (next << 16), true);
    }
    const before = stateOf(quick, 0);
    const cycles = runPlain(quick.core, 1);
    const expected = cycles ? stateOf(library, library.core.executeInstruction()) : before;
    const got = stateOf(quick, cycles);
    if (cycles) taken++;
    if (got !== expected || !ramOf(quick).equals(ramOf(library))) {
      differences.push({ op: op.toString(16), before, expected, got });
      library.sram.set(quick.sram);
    }
  }
}
console.log(JSON.stringify({ taken, differences }));
