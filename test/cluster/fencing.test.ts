import { connect } from "nats";
import { expect, onTestFinished, test } from "vitest";
import { Journal } from "../../bus/nats/journal.ts";
import { Layout } from "../../bus/nats/layout.ts";
import { provision } from "../../bus/nats/provision.ts";
import { Streams } from "../../bus/nats/streams.ts";
import { describeNodes } from "./site.ts";

const RACES = 300;
/** Later ones check the expected sequence again as they apply a write. */
const isOld = (version) => /^2\.9\.(1\d|20)$/.test(version);

describeNodes(3, "two writers that race for one journal position", (open) => {
  /** How many writers won each race. With `onlySequence`, their message ids differ, so only the sequence fences. */
  async function race({ onlySequence, isEnough }) {
    const site = await open();
    const writers = [];
    let inbox;
    for (const servers of site.urls.slice(0, 2)) {
      const nats = await connect({ servers });
      onTestFinished(() => nats.close());
      const streams = await Streams.open(nats, new Layout(site.namespace));
      inbox = await provision(streams, "clerk", {});
      const publish = streams.publishOnce.bind(streams);
      if (onlySequence) {
        streams.publishOnce = (to, body, options) =>
          publish(to, body, { ...options, "Nats-Msg-Id": `${options["Nats-Msg-Id"]}:${servers}` });
      }
      writers.push(new Journal(streams, "clerk.a"));
    }
    const entry = { cursor: 0, resting: false, snapshot: false, listed: false, data: {} };
    const lose = (error) => expect(error.code).toBe("fenced");
    const { version } = site.nats.info;
    const winners = [];
    while (!isEnough(winners, version)) {
      const head = { ...(await writers[0].head()), inbox };
      const wins = await Promise.all(
        writers.map((writer) => writer.append(head, entry).then(() => "won", lose)),
      );
      winners.push(wins.filter((win) => win === "won").length);
    }
    const { state } = await site.manager.streams.info(site.stream("JOURNAL", "clerk"));
    return { winners, stored: state.messages, version };
  }

  test("never both win", async () => {
    const isEnough = (winners) => winners.length === RACES;
    expect(await race({ onlySequence: false, isEnough })).toMatchObject({
      winners: Array(RACES).fill(1),
      stored: RACES,
    });
  });

  test("can both win if only the expected sequence fences them, up to server 2.9.20 and not after", async () => {
    // It is a matter of chance, so they race until it happens.
    const isEnough = (winners, version) =>
      winners.includes(2) || winners.length === (isOld(version) ? 10 : 1) * RACES;
    const { winners, version } = await race({ onlySequence: true, isEnough });
    expect(winners.includes(2)).toBe(isOld(version));
  });
});
