// Where a sandbox's programs find its files.
import { chmodSync, existsSync, mkdirSync, readdirSync, renameSync, rmdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";

/** All that lasts. It is `HOME` too. */
export const WORKSPACE = "/workspace";
/** Where commands and relative paths start. It holds only what the agent puts there, so git may clone into it or clean it. */
export const PROJECT = `${WORKSPACE}/project`;
export const SHARED = `${WORKSPACE}/shared`;
export const OUTPUT = `${WORKSPACE}/.logs`;

/**
 * The agent may have removed the folder, locked it or put a file in its place. If a full disk keeps it from being
 * made, the command still runs, so that it can clean up, but never among the uploads.
 */
export const ENTER_PROJECT = `
cd ${PROJECT} 2>/dev/null || {
  mkdir -p ${PROJECT} || { mv -T --backup=numbered ${PROJECT} ${PROJECT}.old && mkdir ${PROJECT}; }
  chmod u+rwx ${PROJECT}; cd ${PROJECT} || cd /tmp
} 2>/dev/null
`;

/** What common programs keep in `HOME`, and the browser's folder. */
const OF_HOME =
  /^(downloads|\.(cache|config|local|ssh|gnupg|pki|netrc|git(config|-credentials)|bash\w+|profile|npm|nvm|bun|deno|pyenv|conda|gem|cargo|rustup|m2|gradle|aws|kube|docker))$/;

/**
 * Version 0.1 had one folder, `home`, for both `HOME` and commands. It becomes the project, so that relative paths
 * hold, and links keep the absolute ones. No step follows a link, and any may be repeated after a crash.
 */
export function upgradeLayout(files: string): void {
  const [old, staged, done] = [join(files, "home"), join(files, "upgrade"), join(files, "workspace")];
  if (existsSync(done) || !(existsSync(old) || existsSync(staged))) return;
  const project = join(staged, "project");
  mkdirSync(staged, { recursive: true });
  attempt(() => chmodSync(old, 0o755));
  attempt(() => renameSync(old, project));
  try {
    for (const mountPoint of ["shared", ".logs"]) attempt(() => rmdirSync(join(project, mountPoint)));
    for (const name of readdirSync(project)) {
      if (OF_HOME.test(name)) attempt(() => renameSync(join(project, name), join(staged, name)));
      // With `.git`, a `git clean` in the workspace would still reach the uploads.
      else if (![".git", "shared", ".logs"].includes(name))
        attempt(() => symlinkSync(`project/${name}`, join(staged, name)));
    }
    // The agent's scripts may use `shared/…`. Git removes only the link.
    if (readdirSync(project).length > 0) attempt(() => symlinkSync("../shared", join(project, "shared")));
    renameSync(staged, done);
  } catch (error) {
    // Another process has been quicker.
    if (!existsSync(done)) throw error;
  }
}

/** A step that has been taken already, or whose failure leaves the file in the project. */
function attempt(step: () => void): void {
  try {
    step();
  } catch {
    // Nothing is lost.
  }
}
