// Two episodes side by side, turn against turn.
import { address } from "./address.js";
import { fileCard, rowCard } from "./changes.js";
import { ask, Refusal } from "./client.js";
import { h, put } from "./dom.js";
import { brief, counted, duration, shortId } from "./format.js";
import { gradeCard } from "./grades.js";
import { badge, empty, endingBadges, heading, notice, onKeys, reward } from "./parts.js";
import { longText } from "./text.js";
import { eventBlock } from "./transcript.js";

/** What came before the agent's first turn, and then each turn with its results. @param {EpisodeEvent[]} events */
function turnsOf(events) {
  /** @type {EpisodeEvent[][]} */
  const turns = [[]];
  for (const event of events) {
    if (event.kind === "message" && event.role === "agent") turns.push([]);
    turns[turns.length - 1].push(event);
  }
  return turns;
}

/** A turn without its times and ids, which always differ. @param {EpisodeEvent[] | undefined} turn */
function substance(turn) {
  const said = turn?.filter(({ kind }) => kind === "message" || kind === "tool_result");
  return JSON.stringify(
    said?.map(({ data }) => [
      data.text,
      data.reasoning,
      data.images,
      data.tool_calls?.map((call) => [call.name, call.arguments]),
    ]),
  );
}

/** @param {StoredEpisode} episode */
function title({ outcome }) {
  return h(
    "div",
    { class: "line" },
    outcome.status === "scored" && reward(outcome.reward),
    h("a", { href: address("episodes", outcome.episode, { run: outcome.run }) }, shortId(outcome.episode)),
    endingBadges(outcome),
    h(
      "span",
      { class: "dim" },
      `${brief(outcome.agent)}, repeat ${outcome.repeat}, ${counted(outcome.usage.turns, "turn")}, ${duration(outcome.seconds)}`,
    ),
  );
}

/** @param {StoredEpisode} episode */
function results(episode) {
  const { outcome, events } = episode;
  const world = events.findLast(({ kind }) => kind === "world")?.data;
  return [
    outcome.error && notice(longText(outcome.error), "bad"),
    gradeCard(episode, null),
    fileCard(events),
    world && rowCard(world.changes ?? []),
  ];
}

/** @param {StoredEpisode[]} episodes @param {(episode: StoredEpisode, side: number) => Child} draw @param {string} [kind] */
function both(episodes, draw, kind = "") {
  const halves = episodes.map((episode, side) =>
    h("div", { class: "stack", "data-side": shortId(episode.outcome.episode) }, draw(episode, side)),
  );
  return h("div", { class: `pair ${kind}` }, halves);
}

/** @param {StoredEpisode[]} episodes */
function turnRows(episodes) {
  const turns = episodes.map(({ events }) => turnsOf(events));
  const length = Math.max(...turns.map((own) => own.length));
  const same = Array.from({ length }, (_, at) => substance(turns[0][at]) === substance(turns[1][at]));
  return same.map((isSame, at) => {
    /** @param {StoredEpisode} episode @param {number} side */
    const draw = ({ outcome, flags }, side) =>
      turns[side][at]
        ? h(
            "ol",
            { class: "transcript" },
            turns[side][at].map((event) =>
              eventBlock(event, { started: outcome.started, pattern: null, flags }),
            ),
          )
        : h("p", { class: "dim" }, "It had ended.");
    const mark = isSame
      ? h("span", { class: "dim" }, "the same in both")
      : at === same.indexOf(false) && badge("first difference", "warn");
    const name = at === 0 ? "Prompt" : `Turn ${at}`;
    return h(
      "section",
      { class: "card", "aria-label": name },
      h("header", {}, h("h2", {}, name), mark),
      isSame ? draw(episodes[0], 0) : both(episodes, draw),
    );
  });
}

/** @param {Visit} visit */
export async function showPair({ main, params, signal }) {
  const [a, b] = [params.get("a"), params.get("b")];
  if (!a || !b) {
    const list = h("a", { class: "button", href: address("episodes") }, "See the episodes");
    return put(
      main,
      heading("Side by side"),
      empty("Choose two episodes", "Open one, and choose Side by side in its group.", list),
    );
  }
  /** @type {StoredEpisode[]} */
  const episodes = await Promise.all([a, b].map((id) => ask(["episodes", id], {}, signal)));
  if (!episodes.every((episode) => "outcome" in episode)) {
    throw new Refusal(409, "One of these episodes is still running. Try again when it has ended.");
  }
  const tasks = [...new Set(episodes.map(({ outcome }) => outcome.task))].join(" and ");
  const swap = h("a", { class: "button", href: address("pair", "", { a: b, b: a }) }, "Swap sides");
  onKeys(signal, { u: () => history.back() });
  put(
    main,
    heading(tasks, [h("span", {}, "Two episodes side by side")], swap),
    both(episodes, title, "titles"),
    turnRows(episodes),
    both(episodes, results),
  );
}
