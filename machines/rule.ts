import { enqueueActions } from "xstate";
import type { AgentContext } from "./context.ts";
import type { ChartEvent, ChartEventOf, Effects, Step } from "./step.ts";
import { withTurn } from "./turn-stamp.ts";

type EventType = ChartEvent["type"];

type Effect = { [Name in keyof Effects]: { type: Name; params: Effects[Name] } }[keyof Effects];

/** All that a rule may cause, besides changing the context. */
type Causes = {
  effects?: readonly (keyof Effects)[];
  raises?: readonly EventType[];
};

/** An XState action that may be wired only to events of the type `On`. The field `on` exists only in the type. */
export type Rule<On extends EventType> = ReturnType<typeof toAction> & { causes: Required<Causes>; on?: On };

/** Declares a rule that reads no event, and so may run on any transition or entry. */
export function rule(run: (step: Step) => void, { effects = [], raises = [] }: Causes = {}): Rule<EventType> {
  return Object.assign(toAction(run), { causes: { effects, raises } });
}

/** Declares a rule that reads its event. */
export function ruleOn<On extends EventType>(
  on: On | readonly On[],
  run: (step: Step, event: ChartEventOf<NoInfer<On>>) => void,
  { effects = [], raises = [] }: Causes = {},
): Rule<On> {
  const types: readonly EventType[] = typeof on === "string" ? [on] : on;
  const accepts = (event: ChartEvent): event is ChartEventOf<On> => types.includes(event.type);
  const action = toAction((step, event) => {
    if (!accepts(event)) throw new Error(`A rule for ${on} is wired to ${event.type}.`);
    run(step, event);
  });
  return Object.assign(action, { causes: { effects, raises } });
}

function toAction(run: (step: Step, event: ChartEvent) => void) {
  return enqueueActions<AgentContext, ChartEvent, undefined, ChartEvent, never, Effect, never, never, never>(
    ({ context, event, enqueue }) => {
      const step: Step = {
        context: { ...context },
        // The signature of `do` pairs the name with its parameters, which TypeScript cannot follow here.
        do(type, ...[params]) {
          const effect = { type, params } as Effect;
          if (effect.type === "publish") effect.params = withTurn(effect.params, step.context);
          enqueue(effect);
        },
        raise: (raised) => enqueue.raise(raised),
      };
      run(step, event);
      // Copying the context and the snapshot is a good part of a step's cost, and many rules change nothing.
      const changes = changesIn(step.context, context);
      if (changes) enqueue.assign(changes);
    },
  );
}

function changesIn(after: AgentContext, before: AgentContext): Partial<AgentContext> | undefined {
  let changes: Record<string, unknown> | undefined;
  let field: keyof AgentContext;
  for (field in after) {
    if (after[field] === before[field]) continue;
    changes ??= {};
    changes[field] = after[field];
  }
  return changes;
}
