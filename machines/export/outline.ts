import type { AnyStateMachine, AnyStateNode } from "xstate";

export interface Transition {
  event: string;
  guard?: string;
  /** Without one it leaves no state, and enters none. */
  target?: string;
  /** It leaves its own state and enters it again, which runs the entry actions. */
  reenter?: true;
  actions: string[];
}

export interface State {
  name: string;
  entry: string[];
  exit: string[];
  /** Of those for one event, the first whose guard passes is taken. */
  transitions: Transition[];
}

/** A flat chart as plain data, from which every export is written. Its own transitions apply in every state. */
export interface Outline extends State {
  initial: string;
  states: State[];
}

/** Reads the nodes that XState has built, and so shows what runs. It throws on anything that it would have to leave out. */
export function outlineOf({ root }: AnyStateMachine): Outline {
  const [initial] = root.initial.target;
  if (!initial || root.type !== "compound") throw new Error("A chart must have an initial state.");
  const states = Object.values<AnyStateNode>(root.states).map((node) => {
    if (node.type !== "atomic")
      throw new Error(`The state ${node.key} is ${node.type}, and cannot be exported.`);
    return stateOf(node);
  });
  return { ...stateOf(root), initial: initial.key, states };
}

function stateOf(node: AnyStateNode): State {
  if (node.always?.length || node.after.length > 0 || node.invoke.length > 0)
    throw new Error(`The state ${node.key} has always, after or invoke, and cannot be exported.`);
  const transitions = [...node.transitions.values()].flat().map(
    ({ eventType, guard, target, reenter, actions }): Transition => ({
      event: eventType,
      ...(guard !== undefined && { guard: nameOf(guard) }),
      ...(target?.[0] && { target: target[0].key }),
      ...(reenter && { reenter }),
      actions: actions.map(nameOf),
    }),
  );
  return { name: node.key, entry: node.entry.map(nameOf), exit: node.exit.map(nameOf), transitions };
}

function nameOf(guardOrAction: unknown): string {
  if (typeof guardOrAction === "string") return guardOrAction;
  throw new Error("A guard or an action that has no plain name cannot be exported.");
}
