// Runs a Pico flash image on rp2040js and acts as the USB host for its serial ports.
// Started by emulator.py, which owns the pseudo-terminals and passes their master ends.
import fs from "node:fs";
import { createRequire } from "node:module";
import { attach, runPlain, watch } from "./emulator_thumb.mjs";
import { obey } from "./emulator_watch.mjs";

const options = JSON.parse(process.argv[2]);
const { RP2040, ConsoleLogger, LogLevel } = createRequire(import.meta.url)(options.rp2040js);

const FLASH_BASE = 0x10000000;
const WATCHDOG = 0x40058000;
const RTC = 0x4005c000;
const CHIP_RESET = 0x40064008;
const RESET_BY_DEBUGGER = 1 << 20;
const PAD_INPUT_ENABLE = 1 << 6;

const CTRL_C = 3;
const SLICE_NS = 1e6;
const PACKET_NS = 50e3; // What 64 bytes take on a full-speed bus.

// USB dual-port RAM: RP2040 datasheet, section 4.1.2.5.
const BUFFER_CONTROL = 0x80;
const AVAILABLE = 1 << 10;
const FULL = 1 << 15;
const LENGTH = 0x3ff;

/** Returns the byte count, or the error code where a non-blocking descriptor has nothing to do. */
function attempt(operation, fd, buffer) {
  try {
    return operation(fd, buffer);
  } catch (error) {
    if (error.code === "EAGAIN" || error.code === "EIO") return error.code;
    throw error;
  }
}

/** One CDC port, joined to one pseudo-terminal. */
class SerialPort {
  constructor(chip, fd, { control, input, output }) {
    Object.assign(this, { chip, fd, control, input, output });
    this.open = false;
    this.dtr = false;
    this.toBoard = Buffer.alloc(0);
    this.toHost = Buffer.alloc(0);
    this.boardWants = 0;
    this.inputControl = BUFFER_CONTROL + 8 * input;
    this.packetSent = chip.clock.createAlarm(() => this.drain());
  }

  /** Carries host bytes to the board. */
  fill() {
    if (!this.toBoard.length) {
      const buffer = Buffer.allocUnsafe(512);
      const count = attempt(fs.readSync, this.fd, buffer);
      // A master end reads EIO (or nothing, on macOS) while no program has the terminal open.
      this.open = count !== "EIO" && count !== 0;
      if (count > 0) this.toBoard = buffer.subarray(0, count);
    }
    // A real host raises DTR before the first byte, so hold input until the board has seen it.
    if (this.dtr && this.boardWants && this.toBoard.length) {
      // A terminal merges writes that USB would keep apart, and CircuitPython drops whatever
      // shares a packet with Ctrl-C, such as mpremote's next write. So Ctrl-C ends a packet.
      const waiting = this.toBoard.subarray(0, this.boardWants);
      const packet = waiting.subarray(0, waiting.indexOf(CTRL_C) + 1 || waiting.length);
      this.toBoard = this.toBoard.subarray(packet.length);
      this.boardWants = 0;
      this.chip.usbCtrl.endpointReadDone(this.output, packet, PACKET_NS / 1000);
    }
  }

  /** Carries board bytes to the host. A host that is not reading leaves the packet pending. */
  drain() {
    if (!this.open || !this.flush()) return;
    const { usbCtrl, usbDPRAM, usbDPRAMView } = this.chip;
    let control = usbDPRAMView.getUint32(this.inputControl, true);
    if (!(control & AVAILABLE)) return;
    const start = usbCtrl.getEndpointBufferOffset(this.input, false);
    const packets = [];
    for (const half of [0, 1]) {
      const bits = control >>> (16 * half);
      if (!(bits & AVAILABLE)) break;
      packets.push(usbDPRAM.subarray(start + 64 * half, start + 64 * half + (bits & LENGTH)));
      control &= ~((AVAILABLE | FULL) << (16 * half));
    }
    this.toHost = Buffer.concat(packets);
    usbDPRAMView.setUint32(this.inputControl, control, true);
    usbCtrl.indicateBufferReady(this.input, false);
    this.flush();
  }

  flush() {
    const count = this.toHost.length && attempt(fs.writeSync, this.fd, this.toHost);
    if (count > 0) this.toHost = this.toHost.subarray(count);
    return !this.toHost.length;
  }
}

/** Lists the CDC functions in a configuration descriptor, console first. */
function findSerialFunctions(descriptor) {
  const found = [];
  let interfaceClass = 0;
  for (let at = 0; at < descriptor.length; at += descriptor[at]) {
    const [, type, id] = descriptor.subarray(at);
    if (type === 4) {
      interfaceClass = descriptor[at + 5];
      if (interfaceClass === 0x02) found.push({ control: id });
    } else if (type === 5 && interfaceClass === 0x0a) {
      found.at(-1)[id & 0x80 ? "input" : "output"] = id & 0x0f;
    }
  }
  return found;
}

/** Replaces the library's USB host, which has one port, no DTR changes and no back pressure. */
class UsbHost {
  constructor(chip) {
    this.chip = chip;
    this.ports = [];
    this.transfer = null;
    this.script = null;
    const usb = chip.usbCtrl;
    usb.onUSBEnabled = () => usb.resetDevice();
    usb.onResetReceived = () => {
      this.ports = [];
      this.transfer = null;
      this.script = this.manage();
    };
    usb.onEndpointWrite = (endpoint, packet) => {
      if (endpoint === 0) this.transfer?.packets.push(packet);
    };
    usb.onEndpointRead = (endpoint, size) => {
      if (endpoint === 0) usb.endpointReadDone(0, new Uint8Array(0));
      const port = this.ports.find((port) => port.output === endpoint);
      if (!port) return;
      port.boardWants = size;
      port.fill();
    };
    const updated = usb.DPRAMUpdated.bind(usb);
    usb.DPRAMUpdated = (offset, value) => {
      const port = this.ports.find((port) => port.inputControl === offset);
      if (!port) updated(offset, value);
      else if (value & AVAILABLE) port.packetSent.schedule(PACKET_NS);
    };
  }

  /** Runs one control transfer and returns its data. Each yield lets the board run a slice. */
  *request(type, request, value, index = 0, length = 0) {
    const setup = Buffer.from([type, request, 0, 0, index, 0, 0, 0]);
    setup.writeUInt16LE(value, 2);
    setup.writeUInt16LE(length, 6);
    const packets = [];
    this.transfer = { packets };
    this.chip.usbCtrl.sendSetupPacket(setup);
    while (!packets.length || Buffer.concat(packets).length < length) yield;
    yield; // The status stage.
    return Buffer.concat(packets);
  }

  *manage() {
    yield* this.request(0x00, 5, 1); // SET_ADDRESS
    const head = yield* this.request(0x80, 6, 0x0200, 0, 9); // GET_DESCRIPTOR
    const descriptor = yield* this.request(0x80, 6, 0x0200, 0, head.readUInt16LE(2));
    this.ports = findSerialFunctions(descriptor)
      .slice(0, options.terminals.length)
      .map((found, i) => new SerialPort(this.chip, options.terminals[i], found));
    yield* this.request(0x00, 9, 1); // SET_CONFIGURATION
    if (!announced) fs.writeSync(1, `${this.ports.length}\n`);
    announced = true;
    for (;;) {
      for (const port of this.ports) {
        const { open } = port;
        if (open === port.dtr) continue;
        yield* this.request(0x21, 0x22, open ? 3 : 0, port.control); // SET_CONTROL_LINE_STATE
        port.dtr = open;
      }
      yield;
    }
  }

  poll() {
    this.script?.next();
    for (const port of this.ports) {
      port.fill();
      port.drain();
    }
  }
}

/** The library has no flash chip, so the boot ROM's flash routines are carried out here. */
function interceptFlashRoutines(chip) {
  const nothing = () => {};
  const routines = {
    IF: nothing,
    EX: nothing,
    FC: nothing,
    CX: nothing,
    RE: ([offset, count]) => chip.flash.fill(0xff, offset, offset + count),
    RP: ([offset, source, count]) => {
      // Programming can only clear bits.
      for (let i = 0; i < count; i++) chip.flash[offset + i] &= chip.readUint8(source + i);
    },
  };
  const byAddress = new Map();
  for (let entry = chip.readUint16(0x14); chip.readUint16(entry); entry += 4) {
    const code = String.fromCharCode(chip.readUint8(entry), chip.readUint8(entry + 1));
    if (code in routines) byAddress.set(chip.readUint16(entry + 2) & ~1, routines[code]);
  }
  for (const address of byAddress.keys()) watch(address);
  chip.core.blTaken = (core) => {
    const routine = core.PC < FLASH_BASE && byAddress.get(core.PC & ~1);
    if (!routine) return;
    routine(core.registers);
    core.PC = core.LR & ~1;
  };
}

/** The library's real-time clock has no alarm. This one compares the minute and the second. */
function addClockAlarm(chip) {
  const [SETUP_0, SETUP_1, TIME] = [0x10, 0x14, 0x1c];
  const [ENABLED, ACTIVE, MINUTE_AND_SECOND, IRQ] = [1 << 28, 1 << 29, 0x3f3f, 25];
  const rtc = chip.findPeripheral(RTC);
  const [read, write] = [rtc.readUint32.bind(rtc), rtc.writeUint32.bind(rtc)];
  let [setup, time] = [0, 0];
  const check = chip.clock.createAlarm(() => {
    if ((read(TIME) ^ time) & MINUTE_AND_SECOND) check.schedule(10 * SLICE_NS);
    else chip.setInterrupt(IRQ, true);
  });
  rtc.readUint32 = (offset) => ({ [SETUP_0]: setup, [SETUP_1]: time })[offset] ?? read(offset);
  rtc.writeUint32 = (offset, value) => {
    if (offset === SETUP_1) time = value;
    else if (offset !== SETUP_0) write(offset, value);
    else {
      setup = value & ENABLED ? value | ACTIVE : value & ~ACTIVE;
      chip.setInterrupt(IRQ, false);
      if (value & ENABLED) check.schedule(SLICE_NS);
      else check.cancel();
    }
  };
}

function powerOn(rom, flash) {
  const chip = new RP2040();
  chip.logger = new ConsoleLogger(LogLevel.Error, true);
  chip.loadBootrom(rom);
  chip.flash.set(flash);
  attach(chip);
  chip.core.PC = FLASH_BASE;
  chip.onBreak = () => {
    throw new Error(`the firmware crashed at 0x${chip.core.PC.toString(16)}`);
  };
  interceptFlashRoutines(chip);
  addClockAlarm(chip);
  // The flash chip select doubles as the BOOTSEL button, which is held while it reads low.
  const bootsel = chip.qspi[1];
  bootsel.padValue |= PAD_INPUT_ENABLE;
  bootsel.setInputValue(true);
  // After a debugger's reset, CircuitPython skips its one-second busy wait for safe mode.
  chip.findPeripheral(CHIP_RESET).readUint32 = () => RESET_BY_DEBUGGER;
  return chip;
}

/** Runs until the next hard reset, and returns the flash as it was left. */
function run(chip) {
  let reset = false;
  const watchdog = chip.findPeripheral(WATCHDOG);
  watchdog.reason = resetReason;
  watchdog.onWatchdogTrigger = () => {
    reset = true;
    resetReason = watchdog.reason;
    watchdog.alarm.enable = false; // Otherwise it fires again at the same instant, for ever.
  };
  const host = new UsbHost(chip);
  const sleeper = new Int32Array(new SharedArrayBuffer(4));
  const scratch = Buffer.alloc(512);
  let due = performance.now();
  while (!reset) {
    runSlice(chip);
    host.poll();
    // This pipe closes when the owner dies, however it dies.
    const count = attempt(fs.readSync, options.lifeline, scratch);
    if (count === 0) process.exit();
    if (count > 0) obey(chip, JSON.parse(scratch.subarray(0, count)));
    // Board time may lag the wall clock but never leads it, so the board's timeouts hold.
    const now = performance.now();
    due = Math.max(due + SLICE_NS / 1e6, now - 1);
    if (due > now) Atomics.wait(sleeper, 0, 0, due - now);
  }
  return chip.flash;
}

function runSlice({ core, clock, clkSys }) {
  const cycleNs = 1e9 / clkSys;
  const end = clock.nanos + SLICE_NS;
  while (clock.nanos < end) {
    const left = end - clock.nanos;
    const quiet = clock.nextAlarm ? Math.min(left, clock.nanosToNextAlarm) : left;
    // The library misses an interrupt that was already pending when the core went to sleep.
    if (core.waiting && !(core.pendingInterrupts & core.enabledInterrupts)) {
      clock.tick(quiet);
      continue;
    }
    core.waiting = false;
    if (!core.interruptsUpdated) {
      const budget = Math.ceil(quiet / cycleNs) | 0;
      const cycles = runPlain(core, budget);
      clock.tick(cycles * cycleNs);
      if (cycles >= budget) continue;
    }
    clock.tick(core.executeInstruction() * cycleNs);
  }
}

let announced = false;
let resetReason = 0;
const rom = new Uint32Array(Uint8Array.from(fs.readFileSync(options.rom)).buffer);
for (let flash = fs.readFileSync(options.flash); ; ) flash = run(powerOn(rom, flash));
