import { getStateNodes } from "@xstate/graph";

export const transitionsOf = ({ root }) =>
  [root, ...getStateNodes(root)].flatMap((node) => [...node.transitions.values()].flat());

export const nameOf = (taken) =>
  `${taken.source.key}: ${taken.eventType} #${taken.source.transitions.get(taken.eventType).indexOf(taken)}`;

/** The name of the transition that an event takes from a snapshot. */
export const transitionTaken = (snapshot, event) =>
  nameOf(snapshot.machine.getTransitionData(snapshot, event)[0]);
