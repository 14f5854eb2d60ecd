// Version 0.1 had one folder, `home`, for both `HOME` and commands. Links keep the paths, relative or absolute, that
// the upgrade would change. No step follows a link, and any may be repeated after a crash. One that
// fails has been taken already, or leaves its file in the project.

import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  type Stats,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/error.ts";

/** What common programs keep in `HOME`. */
const SETTINGS =
  /^\.(cache|config|local|ssh|gnupg|pki|netrc|git(config|-credentials)|bash\w+|profile|npm|nvm|bun|deno|pyenv|conda|gem|cargo|rustup|m2|gradle|aws|kube|docker)$/;

const MOUNT_POINTS = ["shared", ".logs"];

const LARGEST_INDEX_BYTES = 2 ** 26;

export function upgradeLayout(files: string): void {
  const [old, staged, done] = [join(files, "home"), join(files, "upgrade"), join(files, "workspace")];
  if (existsSync(done) || !(existsSync(old) || existsSync(staged))) return;
  attempt(() => chmodSync(old, 0o755));
  try {
    const hasProject = entry(join(old, "project"))?.isDirectory();
    renameSync(hasProject ? keepProject(old) : makeProject(old, staged), done);
  } catch (error) {
    // Another process has been quicker.
    if (!existsSync(done)) throw error;
  }
}

/** The agent has a `/workspace/project` already, so nothing moves. Returns the new workspace. */
function keepProject(home: string): string {
  const names = readdirSync(home).filter((name) => !SETTINGS.test(name) && !/^\.(git|logs$)/.test(name));
  link({ names, from: join(home, "project"), to: ".." });
  return home;
}

/** The old home becomes the project. Returns the new workspace. */
function makeProject(old: string, home: string): string {
  const project = join(home, "project");
  mkdirSync(home, { recursive: true });
  attempt(() => renameSync(old, project));
  for (const name of MOUNT_POINTS) attempt(() => rmdirSync(join(project, name)));
  moveSettings(project, home);
  const names = readdirSync(project);
  // With `.git`, a `git clean` in the workspace would still reach the uploads.
  link({
    names: names.filter((name) => ![".git", ...MOUNT_POINTS].includes(name)),
    from: home,
    to: "project",
  });
  // The agent's scripts may use `shared/…`, and git removes only the link. An empty project stays fit for a clone.
  const beside = entry(join(home, "downloads")) ? ["shared", "downloads"] : ["shared"];
  if (names.length > 0) link({ names: beside, from: project, to: ".." });
  return home;
}

/** Moves settings and the browser's folder out of the project, but not a repository's own `.cargo` or `.config`. */
function moveSettings(project: string, home: string): void {
  const index = gitIndexOf(project);
  const isTracked = (name: string): boolean => index.includes(`${name}/`) || index.includes(`${name}\0`);
  for (const name of readdirSync(project))
    if ((name === "downloads" || (SETTINGS.test(name) && !isTracked(name))) && !entry(join(home, name)))
      attempt(() => renameSync(join(project, name), join(home, name)));
}

/** It lists the tracked paths as plain bytes. */
function gitIndexOf(project: string): Buffer {
  const path = join(project, ".git", "index");
  const found = entry(join(project, ".git"))?.isDirectory() ? entry(path) : undefined;
  const isReadable = found?.isFile() && found.size <= LARGEST_INDEX_BYTES;
  return (isReadable && attempt(() => readFileSync(path))) || Buffer.alloc(0);
}

function link({ names, from, to }: { names: string[]; from: string; to: string }): void {
  for (const name of names) attempt(() => symlinkSync(`${to}/${name}`, join(from, name)));
}

const entry = (path: string): Stats | undefined => attempt(() => lstatSync(path));
