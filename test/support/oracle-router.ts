import { scriptedModel } from "safepoint/simulator";
import { quote } from "../../base/text.ts";
import { routerCases } from "../../simulator/router/index.ts";

/** A router that knows which case it is asked about. */
export const oracle = (answer) =>
  scriptedModel({
    router: ({ messages }) =>
      answer(routerCases.find(({ message }) => messages[0].text.endsWith(quote(message)))),
  });
