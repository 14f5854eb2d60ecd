import { constants } from "node:os";
import { describe, expect, test } from "vitest";
import { seccompFilter } from "../../sandbox/isolation/seccomp.ts";
import { needs, withSandbox } from "../support/sandbox.ts";

const { EPERM, ENOSYS, EAFNOSUPPORT } = constants.errno;
const ARCH = { x64: 0xc000003e, arm64: 0xc00000b7, i386: 0x40000003, arm: 0x40000028 };

/** Runs a filter as the kernel would, so that the other processor's is tested too. */
function verdict(filter, arch, number, first = 0) {
  const data = { 0: number, 4: ARCH[arch], 16: first, 24: 0 };
  for (let at = 0, value; ; at += 8) {
    const [code, operand] = [filter.readUInt16LE(at), filter.readUInt32LE(at + 4)];
    if (code === 0x06) return { 2147418112: "allow", 2147483648: "kill" }[operand] ?? operand & 0xffff;
    if (code === 0x20) value = data[operand];
    else
      at +=
        8 * filter[at + ({ 21: value === operand, 37: value > operand, 69: value & operand }[code] ? 2 : 3)];
  }
}

test.each([
  ["x64", { read: 0, keyctl: 250, mount: 165, clone: 56, socket: 41 }],
  ["arm64", { read: 63, keyctl: 219, mount: 40, clone: 220, socket: 198 }],
])("the filter for %s judges by its own numbers, and refuses other ABIs", (arch, calls) => {
  const [plain, nesting] = [false, true].map((nests) => seccompFilter({ arch, nests }));
  const both = (...call) => [plain, nesting].map((filter) => verdict(filter, arch, ...call));
  expect(both(calls.read)).toEqual(["allow", "allow"]);
  expect(both(calls.keyctl)).toEqual([EPERM, EPERM]);
  expect(both(calls.mount)).toEqual([EPERM, "allow"]);
  expect(both(calls.clone, 17)).toEqual(["allow", "allow"]);
  expect(both(calls.clone, 0x10000000)).toEqual([EPERM, "allow"]);
  expect(both(calls.socket, 2)).toEqual(["allow", "allow"]);
  expect(both(calls.socket, 40)).toEqual([EAFNOSUPPORT, EAFNOSUPPORT]);
  expect(both(0x40000000 + calls.read)).toEqual([ENOSYS, ENOSYS]);
  for (const other of Object.keys(ARCH).filter((name) => name !== arch))
    expect(verdict(plain, other, calls.read)).toBe("kill");
});

test("there is no filter, and so no sandbox, for another processor", () => {
  expect(() => seccompFilter({ arch: "riscv64", nests: false })).toThrow(/this is riscv64.*`container`/);
});

const { there, title } = needs("a command's system calls", "bwrap", "perl");

describe.skipIf(!there)(title, () => {
  // With these arguments none has an effect, and without the filter each gives another answer.
  test("fail if they are filtered", async () => {
    const calls = [
      ["keyctl", 250, 219, "-1, 0", EPERM],
      ["bpf", 321, 280, "-1, 0", EPERM],
      ["perf_event_open", 298, 241, "0, 0", EPERM],
      ["userfaultfd", 323, 282, "-1, 0", EPERM],
      ["setns", 308, 268, "-1, 0", EPERM],
      ["ioctl", 16, 29, "-1, 0x5412", EPERM],
      ["io_uring_setup", 425, 425, "0, 0", ENOSYS],
      ["clone3", 435, 435, "0, 0", ENOSYS],
      ["socket", 41, 198, "17, 3", EAFNOSUPPORT],
    ];
    const lines = calls.map(
      ([name, x64, arm64, args]) =>
        `syscall(${{ x64, arm64 }[process.arch]}, ${args}, 0, 0, 0); print "${name} ", $! + 0, "\\n";`,
    );
    const { shell } = await withSandbox();
    expect(await shell(`perl -e '${lines.join(" ")}'`)).toBe(
      `Exit code 0.\n${calls.map((call) => `${call[0]} ${call.at(-1)}\n`).join("")}`,
    );
  });
});
