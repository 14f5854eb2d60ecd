import type { Mount } from "../isolation/isolation.ts";
import { succeeds } from "../isolation/launch.ts";
import type { Sandbox } from "../sandbox.ts";

export const PROFILE = "/profile";

/** Each step is a rename, or can be done again, so a crash leaves nothing half restored. It needs the profile's lock. */
export const RESTORE = `
(
  cd ${PROFILE} && rm -rf copying dropped
  [[ ! -d checkpoint ]] || mv -T checkpoint restoring
  [[ ! -d restoring ]] || { rm -rf chromium && mv -T restoring chromium; }
) || exit
`;

/**
 * The desktop's process 1 runs this in its loop. It stops the desktop's other processes meanwhile, since Chromium's
 * databases can recover from a copy of one moment, and not from one that was written to halfway through.
 */
export const COPY_IF_ASKED = `
  [[ ! -d ${PROFILE}/copying ]] || {
    kill -STOP -1; cp -a ${PROFILE}/chromium/. ${PROFILE}/copying; failed=$?; kill -CONT -1
    ((!failed)) && find ${PROFILE}/copying -type f,d -exec sync {} + && mv -T ${PROFILE}/{copying,checkpoint} ||
      rm -rf ${PROFILE}/copying
  }`;

const TAKE = "mkdir copying && while [[ -d copying ]]; do sleep 0.05; done && [[ -d checkpoint ]] && sync .";
const DROP = "mv -T checkpoint dropped && sync . && { rm -rf dropped; true; }";

/**
 * A copy of the browser's profile. While it exists, what the browser stores is provisional: however the browser or
 * its worker ends, the next desktop starts from the copy.
 */
export class Checkpoint {
  readonly #sandbox: Sandbox;
  readonly #profile: Mount;

  constructor(sandbox: Sandbox, profile: Mount) {
    this.#sandbox = sandbox;
    this.#profile = profile;
  }

  /** The running desktop makes the copy, so this rejects if that has `ended` first. */
  async take(ended: Promise<unknown>): Promise<void> {
    const running = await this.#start(TAKE);
    void ended.then(running.kill);
    await succeeds(running);
  }

  /** Keeps what the browser has stored since. It rejects if another desktop has already restored the copy. */
  async drop(): Promise<void> {
    await succeeds(await this.#start(DROP));
  }

  /** Puts the copy back now, once the desktop has ended. If this fails, the next desktop does it. */
  async restore(): Promise<void> {
    await this.#start(`exec 9<lock && flock -n 9 || exit${RESTORE}`)
      .then(succeeds)
      .catch(() => {});
  }

  #start(script: string) {
    const mounts = [this.#profile];
    return this.#sandbox.start({ script: `cd ${PROFILE} || exit\n${script}`, argv: [], bare: true, mounts });
  }
}
