// A quick interpreter for the Cortex-M0+ instructions that touch only registers and memory.
//
// rp2040js tries its instructions one after another and moves its clock after each, which is slow.
// This runs the ordinary ones in a tight loop, and stops in front of any other: one that reaches a
// peripheral, lets an interrupt in, sleeps, or calls a watched routine. The library runs that one.
// Results and cycle counts are the library's own; emulator_thumb_check.mjs compares the two.

const ROM_SIZE = 0x4000;
const FLASH = 0x10000000;
const FLASH_SIZE = 0x200000;
const RAM = 0x20000000;
const RAM_SIZE = 0x42000;
const SIO = 0xd0000000 | 0;
const SP = 13;
const LR = 14;
const PC = 15;

// An address is an index into this. The gaps are never touched, so they take no memory.
const memory = new ArrayBuffer(RAM + RAM_SIZE);
const bytes = new Uint8Array(memory);
const halves = new Uint16Array(memory);
const words = new Int32Array(memory);
const r = new Int32Array(16);
const watched = new Uint8Array(ROM_SIZE / 2);

/** Leaves every call of this routine of the boot ROM to the library. */
export function watch(address) {
  watched[address >> 1] = 1;
}

/** Moves a chip's memory and registers to where `runPlain` finds them. One chip at a time. */
export function attach(chip) {
  const move = (old, start, length = old.length) => {
    const moved = new old.constructor(memory, start, length);
    moved.set(old.subarray(0, length));
    return moved;
  };
  chip.bootrom = move(chip.bootrom, 0);
  chip.flash = move(chip.flash, FLASH, FLASH_SIZE);
  chip.flashView = new DataView(memory, FLASH, FLASH_SIZE);
  chip.sram = move(chip.sram, RAM);
  chip.sramView = new DataView(memory, RAM, RAM_SIZE);
  r.set(chip.core.registers);
  chip.core.registers = new Uint32Array(r.buffer);
}

const inRam = (at) => (at - RAM) >>> 0 < RAM_SIZE;
const readable = (at) => inRam(at) || (at - FLASH) >>> 0 < FLASH_SIZE || at >>> 0 < ROM_SIZE;
/** The core's number, the divider and the spin locks: they neither read the clock nor interrupt. */
const inPlainSio = (at) => (at === SIO || (at - SIO - 0x60) >>> 0 < 0x120) && !(at & 3);
/** Whether nine words from here on, the most that one instruction moves, are all in RAM. */
const roomy = (at) => (at - RAM) >>> 0 < RAM_SIZE - 36 && !(at & 3);

const COUNT = Uint8Array.from({ length: 512 }, (_, bits) => bits.toString(2).split("1").length - 1);

/** Runs until `budget` cycles are spent or the library is needed, and returns the cycles. */
export function runPlain(core, budget) {
  if (core.N && core.Z) return 0; // `result` cannot say this.
  let result = core.N ? -1 : core.Z ? 0 : 1; // It holds the negative and zero flags.
  let carry = core.C ? 1 : 0;
  let overflow = core.V ? -1 : 0; // The flag is its sign.
  let pc = r[PC] & ~1;
  let cycles = 0;

  // Inside, `break` goes on to the next instruction, and `continue` follows a jump.
  run: while (cycles < budget) {
    const op = halves[pc >>> 1] | 0;
    const d = op & 7;
    const n = (op >> 3) & 7;
    switch (op >> 11) {
      case 0: { // LSLS immediate
        if (!op) break run; // Memory that is not mapped here reads as zero.
        const by = op >> 6;
        const a = r[n];
        if (by) carry = (a >> (32 - by)) & 1;
        r[d] = result = a << by;
        break;
      }
      case 1: { // LSRS immediate
        const last = r[n] >>> (((op >> 6) - 1) & 31);
        carry = last & 1;
        r[d] = result = (last >>> 1) | 0;
        break;
      }
      case 2: { // ASRS immediate
        const last = r[n] >> (((op >> 6) - 1) & 31);
        carry = last & 1;
        r[d] = result = last >> 1;
        break;
      }
      case 3: { // ADDS and SUBS, of a register or three bits
        const a = r[n];
        let b = op & 0x400 ? (op >> 6) & 7 : r[(op >> 6) & 7];
        const negated = (op >> 9) & 1;
        b ^= -negated;
        r[d] = result = (a + b + negated) | 0;
        carry = ((a & b) | ((a | b) & ~result)) >>> 31;
        overflow = (a ^ result) & (b ^ result);
        break;
      }
      case 4: // MOVS immediate
        r[(op >> 8) & 7] = result = op & 255;
        break;
      case 5: // CMP immediate
      case 7: { // SUBS immediate
        const a = r[(op >> 8) & 7];
        result = (a - (op & 255)) | 0;
        carry = (a | ~result) >>> 31;
        overflow = a & ~result;
        if (op & 0x1000) r[(op >> 8) & 7] = result;
        break;
      }
      case 6: { // ADDS immediate
        const a = r[(op >> 8) & 7];
        r[(op >> 8) & 7] = result = (a + (op & 255)) | 0;
        carry = (a & ~result) >>> 31;
        overflow = ~a & result;
        break;
      }
      case 8: {
        let a = r[d];
        let b = r[n];
        let borrowed = 1;
        let target = d;
        // A sum leaves this switch, and is made below it. Anything else leaves `other`.
        other: {
          switch ((op >> 6) & 31) {
            case 0: r[d] = result = a & b; break other;
            case 1: r[d] = result = a ^ b; break other;
            case 2: // LSLS
              if (b & 0xe0) break run;
              if (b & 31) carry = (a >> (32 - (b & 31))) & 1;
              r[d] = result = a << b;
              break other;
            case 3: // LSRS
              if (b & 0xe0) break run;
              if (b & 31) carry = (a >> (b - 1)) & 1;
              r[d] = result = (a >>> b) | 0;
              break other;
            case 4: // ASRS
              if (b & 0xe0) break run;
              if (b & 31) carry = (a >> (b - 1)) & 1;
              r[d] = result = a >> b;
              break other;
            case 5: borrowed = carry; break; // ADCS
            case 6: borrowed = carry; b = ~b; break; // SBCS
            case 7: // RORS
              r[d] = result = (a >>> b) | (a << -b);
              if (b & 255) carry = result >>> 31;
              break other;
            case 8: result = a & b; break other; // TST
            case 9: a = 0; b = ~b; break; // NEGS
            case 10: b = ~b; target = PC; break; // CMP. The sum goes where `pc` will overwrite it.
            case 11: borrowed = 0; target = PC; break; // CMN
            case 12: r[d] = result = a | b; break other;
            case 13: r[d] = result = Math.imul(a, b); break other;
            case 14: r[d] = result = a & ~b; break other;
            case 15: r[d] = result = ~b; break other;
            default: { // ADD, CMP, MOV, BX and BLX, which reach the high registers
              const from = (op >> 3) & 15;
              const to = d | ((op >> 4) & 8);
              const kind = (op >> 8) & 3;
              if (from === PC) break run;
              b = r[from];
              if (kind === 3) {
                if (d || b < 0) break run; // A handler returns to a negative address.
                if (to && (from === LR || (b < ROM_SIZE && watched[b >> 1]))) break run;
                if (to) r[LR] = pc + 3;
                pc = b & ~1;
                cycles += 2;
                continue;
              }
              if (to === PC) {
                if (kind === 1) break run;
                pc = (kind ? b : pc + 4 + b) & ~1;
                cycles += 2;
                continue;
              }
              a = r[to];
              if (kind !== 1) {
                r[to] = (kind ? b : a + b) & (to === SP ? ~3 : ~0);
                break other;
              }
              b = ~b;
              target = PC;
            }
          }
          r[target] = result = (a + b + borrowed) | 0;
          carry = ((a & b) | ((a | b) & ~result)) >>> 31;
          overflow = (a ^ result) & (b ^ result);
        }
        break;
      }
      case 9: // LDR literal
        r[(op >> 8) & 7] = words[((pc + 4) >>> 2) + (op & 255)];
        cycles++;
        break;
      case 10:
      case 11: { // loads and stores at the sum of two registers
        const at = (r[n] + r[(op >> 6) & 7]) | 0;
        const kind = (op >> 9) & 7;
        if (kind === 3 && at === SIO) { // A mutex reads the core's number as a signed byte.
          r[d] = 0;
          break;
        }
        if (kind < 3 ? !inRam(at) : !readable(at)) break run;
        switch (kind) {
          case 0: if (at & 3) break run; words[at >> 2] = r[d]; break;
          case 1: if (at & 1) break run; halves[at >> 1] = r[d]; break;
          case 2: bytes[at] = r[d]; break;
          case 3: r[d] = (bytes[at] << 24) >> 24; break;
          case 4: if (at & 3) break run; r[d] = words[at >> 2]; break;
          case 5: if (at & 1) break run; r[d] = halves[at >> 1]; break;
          case 6: r[d] = bytes[at]; break;
          case 7: if (at & 1) break run; r[d] = (halves[at >> 1] << 16) >> 16; break;
        }
        cycles++;
        break;
      }
      case 12: { // STR
        const at = (r[n] + ((op >> 4) & 124)) | 0;
        if (!(at & 3) && inRam(at)) {
          words[at >> 2] = r[d];
          cycles++;
        } else if (inPlainSio(at)) core.rp2040.sio.writeUint32(at - SIO, r[d] >>> 0);
        else break run;
        break;
      }
      case 13: { // LDR
        const at = (r[n] + ((op >> 4) & 124)) | 0;
        if (!(at & 3) && readable(at)) {
          r[d] = words[at >> 2];
          cycles++;
        } else if (inPlainSio(at)) r[d] = core.rp2040.sio.readUint32(at - SIO);
        else break run;
        break;
      }
      case 14: { // STRB
        const at = (r[n] + ((op >> 6) & 31)) | 0;
        if (!inRam(at)) break run;
        bytes[at] = r[d];
        cycles++;
        break;
      }
      case 15: { // LDRB
        const at = (r[n] + ((op >> 6) & 31)) | 0;
        if (!readable(at)) break run;
        r[d] = bytes[at];
        cycles++;
        break;
      }
      case 16: { // STRH
        const at = (r[n] + ((op >> 5) & 62)) | 0;
        if (at & 1 || !inRam(at)) break run;
        halves[at >> 1] = r[d];
        cycles++;
        break;
      }
      case 17: { // LDRH
        const at = (r[n] + ((op >> 5) & 62)) | 0;
        if (at & 1 || !readable(at)) break run;
        r[d] = halves[at >> 1];
        cycles++;
        break;
      }
      case 18:
      case 19: { // STR and LDR on the stack
        const at = (r[SP] + ((op & 255) << 2)) | 0;
        if (!inRam(at)) break run;
        if (op & 0x800) r[(op >> 8) & 7] = words[at >> 2];
        else words[at >> 2] = r[(op >> 8) & 7];
        cycles++;
        break;
      }
      case 20: // ADR
        r[(op >> 8) & 7] = (pc & ~3) + 4 + ((op & 255) << 2);
        break;
      case 21: // ADD to the stack pointer
        r[(op >> 8) & 7] = r[SP] + ((op & 255) << 2);
        break;
      case 22:
        if ((op & 0x600) === 0x400) { // PUSH
          const at = (r[SP] - 4 * COUNT[op & 511]) | 0;
          if (!roomy(at)) break run;
          r[SP] = at;
          const end = store(at >> 2, op & 255);
          if (op & 256) words[end] = r[LR];
          cycles += COUNT[op & 255];
        } else if ((op & 0x700) === 0) {
          r[SP] += op & 128 ? -4 * (op & 127) : 4 * (op & 127);
        } else if ((op & 0x700) === 0x200) { // SXTH, SXTB, UXTH and UXTB
          const by = op & 64 ? 24 : 16;
          r[d] = op & 128 ? (r[n] << by) >>> by : (r[n] << by) >> by;
        } else if (op === 0xb672) core.PM = true; // CPSID
        else break run;
        break;
      case 23: { // POP
        const at = r[SP];
        if ((op & 0x600) !== 0x400 || !roomy(at)) break run;
        const count = COUNT[op & 255];
        const to = op & 256 ? words[(at >> 2) + count] : 0;
        if (to < 0) break run; // a handler's return
        load(at >> 2, op & 255);
        r[SP] = at + 4 * COUNT[op & 511];
        cycles += count;
        if (!(op & 256)) break;
        pc = to & ~1;
        cycles += 3;
        continue;
      }
      case 24:
      case 25: { // STMIA and LDMIA
        const base = (op >> 8) & 7;
        const at = r[base];
        if (!roomy(at) && !(op & 0x800 && !(at & 3) && readable(at) && readable(at + 32))) break run;
        const end = op & 0x800 ? load(at >> 2, op & 255) : store(at >> 2, op & 255);
        if (!((op >> base) & 1)) r[base] = end << 2;
        cycles += COUNT[op & 255];
        break;
      }
      case 26:
      case 27: { // B with a condition
        let holds = false;
        switch ((op >> 9) & 7) {
          case 0: holds = result === 0; break;
          case 1: holds = carry !== 0; break;
          case 2: holds = result < 0; break;
          case 3: holds = overflow < 0; break;
          case 4: holds = carry !== 0 && result !== 0; break;
          case 5: holds = (result ^ overflow) >= 0; break;
          case 6: holds = (result ^ overflow) >= 0 && result !== 0; break;
          default: break run;
        }
        if (op & 256 ? holds : !holds) break;
        pc = (pc + 4 + ((op << 24) >> 23)) | 0;
        cycles += 2;
        continue;
      }
      case 28: // B
        pc = (pc + 4 + ((op << 21) >> 20)) | 0;
        cycles += 2;
        continue;
      case 30: { // instructions of 32 bits
        const low = halves[(pc >>> 1) + 1] | 0;
        if (low >= 0xf800) { // BL, within 4 MB
          r[LR] = pc + 5;
          pc += ((op << 21) >> 9) | ((low & 0x7ff) << 1);
        } else if (op === 0xf3ef && (low & 0xf8ff) === 0x8010) { // MRS from PRIMASK
          r[(low >> 8) & 7] = core.PM ? 1 : 0;
        } else if (op >> 3 === 0xf380 >> 3 && low === 0x8810 && !isAnyPending(core)) { // MSR to it
          core.PM = (r[d] & 1) !== 0;
        } else if (op !== 0xf3bf || low !== 0x8f5f) break run; // DMB has nothing to do.
        pc = (pc + 4) | 0;
        cycles += 3;
        continue;
      }
      default:
        break run;
    }
    pc = (pc + 2) | 0;
    cycles++;
  }

  r[PC] = pc;
  core.N = result < 0;
  core.Z = result === 0;
  core.C = carry !== 0;
  core.V = overflow < 0;
  return cycles;
}

function isAnyPending(core) {
  const lines = core.pendingInterrupts & core.enabledInterrupts;
  return lines !== 0 || core.pendingSystick || core.pendingPendSV || core.pendingSVCall;
}

/** Stores the registers whose bits are set from a word's index on, and returns the next index. */
function store(index, bits) {
  for (; bits; bits &= bits - 1) words[index++] = r[31 - Math.clz32(bits & -bits)];
  return index;
}

function load(index, bits) {
  for (; bits; bits &= bits - 1) r[31 - Math.clz32(bits & -bits)] = words[index++];
  return index;
}
