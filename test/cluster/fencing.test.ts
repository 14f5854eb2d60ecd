import { connect } from "nats";
import { expect, onTestFinished, test } from "vitest";
import { Journal } from "../../bus/nats/journal.ts";
import { Layout } from "../../bus/nats/layout.ts";
import { Provisioner } from "../../bus/nats/provision.ts";
import { Streams } from "../../bus/nats/streams.ts";
import { describeNodes } from "./site.ts";

const RACES = 300;

describeNodes(3, "two writers that race for one journal position", (open) => {
  /** How many writers won each race. With `onlySequence`, their message ids differ, so only the sequence fences. */
  async function race(onlySequence) {
    const site = await open();
    const writers = [];
    let inbox;
    for (const servers of site.urls.slice(0, 2)) {
      const nats = await connect({ servers });
      onTestFinished(() => nats.close());
      const streams = await Streams.open(nats, new Layout(site.namespace));
      inbox = await new Provisioner(streams, {}, {}).kind("clerk");
      const publish = streams.publishOnce.bind(streams);
      if (onlySequence) {
        streams.publishOnce = (to, body, options) =>
          publish(to, body, { ...options, "Nats-Msg-Id": `${options["Nats-Msg-Id"]}:${servers}` });
      }
      writers.push(new Journal(streams, "clerk.a"));
    }
    const entry = { cursor: 0, resting: false, snapshot: false, listed: false, data: {} };
    const lose = (error) => expect(error.code).toBe("fenced");
    const winners = [];
    while (winners.length < RACES) {
      const head = { ...(await writers[0].head()), inbox };
      const wins = await Promise.all(
        writers.map((writer) => writer.append(head, entry).then(() => "won", lose)),
      );
      winners.push(wins.filter((win) => win === "won").length);
    }
    const { state } = await site.manager.streams.info(site.stream("JOURNAL", "clerk"));
    return { winners, stored: state.messages };
  }

  test.each([
    ["", false],
    [", even if only the expected sequence fences them", true],
  ])("never both win%s", async (_, onlySequence) => {
    expect(await race(onlySequence)).toEqual({ winners: Array(RACES).fill(1), stored: RACES });
  });
});
