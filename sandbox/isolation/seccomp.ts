// The system-call filter, as the classic BPF program that bubblewrap loads. It closes the parts of the kernel that
// ordinary programs do not need, and where most escapes from containers have begun.
import { constants } from "node:os";

/** A call's number on x86-64, and on arm64 if it exists there. */
type Numbers = readonly [x64: number, arm64?: number];

const ABIS = new Map<string, { column: 0 | 1; auditArch: number }>([
  ["x64", { column: 0, auditArch: 0xc000003e }],
  ["arm64", { column: 1, auditArch: 0xc00000b7 }],
]);

/** `ptrace` is not among them: debuggers and sanitizers need it, and it reaches no process outside the sandbox. */
const FORBIDDEN: Record<string, Numbers> = {
  acct: [163, 89],
  add_key: [248, 217],
  bpf: [321, 280],
  clock_settime: [227, 112],
  delete_module: [176, 106],
  fanotify_init: [300, 262],
  finit_module: [313, 273],
  init_module: [175, 105],
  ioperm: [173],
  iopl: [172],
  kexec_file_load: [320, 294],
  kexec_load: [246, 104],
  keyctl: [250, 219],
  lookup_dcookie: [212, 18],
  migrate_pages: [256, 238],
  modify_ldt: [154],
  move_pages: [279, 239],
  open_by_handle_at: [304, 265],
  perf_event_open: [298, 241],
  quotactl: [179, 60],
  quotactl_fd: [443, 443],
  reboot: [169, 142],
  request_key: [249, 218],
  settimeofday: [164, 170],
  swapoff: [168, 225],
  swapon: [167, 224],
  syslog: [103, 116],
  uselib: [134],
  userfaultfd: [323, 282],
  vhangup: [153, 58],
};

/** Only for a program that makes namespaces of its own. */
const NESTING: Record<string, Numbers> = {
  chroot: [161, 51],
  fsconfig: [431, 431],
  fsmount: [432, 432],
  fsopen: [430, 430],
  fspick: [433, 433],
  mount: [165, 40],
  mount_setattr: [442, 442],
  move_mount: [429, 429],
  open_tree: [428, 428],
  pivot_root: [155, 41],
  setns: [308, 268],
  umount2: [166, 39],
};

/** A filter cannot read these calls' arguments. Told that the kernel lacks them, libraries use the older ones. */
const ABSENT: Record<string, Numbers> = {
  clone3: [435, 435],
  io_uring_enter: [426, 426],
  io_uring_register: [427, 427],
  io_uring_setup: [425, 425],
};

/** `fchmodat2`. Later calls are absent until someone has judged them, and so is the whole x32 ABI. */
const LAST_KNOWN = 452;

const CLONE: Numbers = [56, 220];
const UNSHARE: Numbers = [272, 97];
/** Every `CLONE_NEW` flag. */
const NEW_NAMESPACES = 0x7e020080;

const IOCTL: Numbers = [16, 29];
/** `TIOCSTI` and `TIOCLINUX`, which type into a terminal. */
const TYPING = [0x5412, 0x541c];

/** The limit on a file's length does not hold for space that is reserved past its end, which could take a whole disk. */
const FALLOCATE: Numbers = [285, 47];
const [KEEP_SIZE, PUNCH_HOLE] = [1, 2];
/** `FS_IOC_RESVSP`, `FS_IOC_RESVSP64` and `FS_IOC_ZERO_RANGE`, which do the same. */
const RESERVING = [0x40305828, 0x4030582a, 0x40305839];

const SOCKET: Numbers = [41, 198];
const SOCKETPAIR: Numbers = [53, 199];
/** Unix, IPv4, IPv6 and netlink. Of the others, vsock reaches a virtual machine's host from any network namespace. */
const FAMILIES = [1, 2, 10, 16];

/** Offsets in `struct seccomp_data`. An argument's is that of its low half, which is all that these calls read. */
const FIELD = { number: 0, arch: 4, first: 16, second: 24 };

/** A jump skips `ifTrue` or `ifFalse` instructions. */
type Instruction = readonly [code: number, ifTrue: number, ifFalse: number, operand: number];

const TEST = { equals: 0x15, exceeds: 0x25, hasAnyOf: 0x45 };

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const answer = (action: number): Instruction => [0x06, 0, 0, action];
const fail = (code: keyof typeof constants.errno): Instruction => answer(0x50000 | constants.errno[code]);
const ALLOW = answer(0x7fff0000);
const KILL = answer(0x80000000);

/** `body` must end in an answer. */
const when = (test: keyof typeof TEST, operand: number, ...body: Instruction[]): Instruction[] => [
  [TEST[test], 0, body.length, operand],
  ...body,
];

/** It throws for a processor whose calls it does not know. A program of another ABI, such as i386, is killed. */
export function seccompFilter({ arch, nests }: { arch: string; nests: boolean }): Buffer {
  const abi = ABIS.get(arch);
  if (!abi) {
    const remedy = "Set the `container` option to use Docker or Podman.";
    throw new Error(`The sandbox's system-call filter is for x64 and arm64, and this is ${arch}. ${remedy}`);
  }
  const on = (calls: readonly Numbers[], ...body: Instruction[]): Instruction[] =>
    calls.flatMap((call) => call[abi.column] ?? []).flatMap((number) => when("equals", number, ...body));
  const rules = [
    load(FIELD.number),
    ...when("exceeds", LAST_KNOWN, fail("ENOSYS")),
    ...on(
      [IOCTL],
      load(FIELD.second),
      ...TYPING.flatMap((request) => when("equals", request, fail("EPERM"))),
      ...RESERVING.flatMap((request) => when("equals", request, fail("EOPNOTSUPP"))),
      ALLOW,
    ),
    ...on(
      [FALLOCATE],
      load(FIELD.second),
      ...when("hasAnyOf", PUNCH_HOLE, ALLOW),
      ...when("hasAnyOf", KEEP_SIZE, fail("EOPNOTSUPP")),
      ALLOW,
    ),
    ...on(
      [SOCKET, SOCKETPAIR],
      load(FIELD.first),
      ...FAMILIES.flatMap((family) => when("equals", family, ALLOW)),
      fail("EAFNOSUPPORT"),
    ),
    ...on(
      nests ? [] : [CLONE, UNSHARE],
      load(FIELD.first),
      ...when("hasAnyOf", NEW_NAMESPACES, fail("EPERM")),
      ALLOW,
    ),
    ...on(Object.values({ ...FORBIDDEN, ...(!nests && NESTING) }), fail("EPERM")),
    ...on(Object.values(ABSENT), fail("ENOSYS")),
    ALLOW,
  ];
  return encode([load(FIELD.arch), ...when("equals", abi.auditArch, ...rules), KILL]);
}

/** As an array of `struct sock_filter`. */
function encode(program: readonly Instruction[]): Buffer {
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.writeUInt8(ifTrue, 8 * index + 2);
    bytes.writeUInt8(ifFalse, 8 * index + 3);
    bytes.writeUInt32LE(operand, 8 * index + 4);
  }
  return bytes;
}
