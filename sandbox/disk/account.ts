import type { Space } from "./space.ts";

export type Limit = "quota" | "floor";

/**
 * What each agent may add below the floor, so that one agent's excess does not stop the small writes of the
 * others. The last quarter of the floor is for no agent.
 */
const allowance = ({ floor, free }: Space): number => (free > floor / 4 ? floor / 16 : -1);

/**
 * One agent's use of a disk, in one unit. Measuring it is slow, so between measurements all that the disk loses
 * while the agent runs is taken as a bound on what it has added.
 */
export class Account {
  /** As last measured. */
  used = 0;
  /** What the disk has lost since, above the floor and below it. */
  #above = 0;
  #below = 0;
  /** What the agent is known to have added below the floor. */
  #debt = 0;
  /** How much of the disk's loss does not call for a measurement, since others write too. */
  #tolerated = 0;

  /** The most that it may have added since it was measured. */
  get unmeasured(): number {
    return this.#above + this.#below;
  }

  /** The disk has lost `amount`, and now has `free`. */
  suspect(amount: number, { floor, free }: Space): void {
    if (free >= floor) {
      this.#above += this.#below;
      this.#below = this.#debt = 0;
    }
    if (!(amount > 0)) return;
    const below = Math.min(amount, Math.max(floor - free, 0));
    this.#below += below;
    this.#above += amount - below;
  }

  /** How much more it can surely add within each limit. Negative if it may have passed that. */
  room(space: Space): Record<Limit, number> {
    return {
      quota: space.quota - this.used - this.unmeasured,
      floor: Math.max(space.free - space.floor, 0) + allowance(space) - this.#debt - this.#below,
    };
  }

  /** The limit that it is known to have passed. */
  passed(space: Space): Limit | undefined {
    if (this.used > space.quota) return "quota";
    return space.free <= space.floor && this.#debt > allowance(space) ? "floor" : undefined;
  }

  needsMeasuring(space: Space): boolean {
    const { quota, floor } = this.room(space);
    return Math.min(quota, floor) < 0 && this.unmeasured > this.#tolerated;
  }

  /** The disk's loss so far was not the agent's work, so more must be lost before it is looked at again. */
  tolerate({ quota, floor }: Space): void {
    this.#tolerated = this.unmeasured + Math.min(this.unmeasured, quota / 16, floor / 4);
  }

  /**
   * Call it as a measurement starts, and the function that it returns with the result. That tells how much the
   * agent has added against each limit.
   */
  measuring(): (used: number, space: Space) => Record<Limit, number> {
    const [above, below] = [this.#above, this.#below];
    return (used, space) => {
      const added = used - this.used;
      // What it may have added while the disk still had room is not held against it.
      const addedBelow = added > 0 ? Math.max(added - this.#above, 0) : added;
      this.#debt = space.free < space.floor ? Math.max(this.#debt + addedBelow, 0) : 0;
      const falseAlarm = added < (above + below) / 16;
      this.#tolerated = falseAlarm ? Math.min(2 * (above + below), space.quota / 16, space.floor / 4) : 0;
      const left = Math.max(this.unmeasured - above - below, 0);
      this.#below = Math.min(Math.max(this.#below - below, 0), left);
      this.#above = left - this.#below;
      this.used = used;
      return { quota: added, floor: addedBelow };
    };
  }
}
