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

/** What an action may do besides changing the context. */
interface Causes {
  effects: readonly string[];
  raises: readonly string[];
}

/** A flat chart as plain data, from which every export is written. Its own transitions apply in every state. */
export interface Outline extends State {
  initial: string;
  states: State[];
  /** By action, from the chart's `meta.causes`. An action that causes nothing is left out. */
  causes: Record<string, Causes>;
}

/** One line for each of these actions that causes something, such as `think: callModel, raises model.failed`. */
export function describeCauses({ causes }: Outline, actions: readonly string[], separator = ": "): string[] {
  return actions.flatMap((name) => {
    const { effects = [], raises = [] } = causes[name] ?? {};
    const all = [...effects, ...raises.map((event) => `raises ${event}`)];
    return all.length > 0 ? name + separator + all.join(", ") : [];
  });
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
  const declared = Object.entries<Causes>(root.meta?.causes ?? {});
  const causes = Object.fromEntries(
    declared.filter(([, { effects, raises }]) => effects.length + raises.length > 0),
  );
  return { ...stateOf(root), initial: initial.key, states, causes };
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
