// One episode. While it is in flight its events are added as they come, and its outcome when it has one.
import { address, episodesAddress } from "./address.js";
import { fileCard, rowCard } from "./changes.js";
import { ask, Refusal } from "./client.js";
import { button, h, nodes, patch, put } from "./dom.js";
import { filterIn } from "./episodes.js";
import { brief, count, counted, decimal, duration, moment, shortId } from "./format.js";
import { gradeCard } from "./grades.js";
import {
  badge,
  card,
  command,
  details,
  dotted,
  endingBadges,
  heading,
  notice,
  onKeys,
  PAGE,
  reward,
} from "./parts.js";
import { keepUpdated, SOON } from "./polling.js";
import { familyCard, groupCard, mostDifferent } from "./relatives.js";
import { stepCard } from "./steps.js";
import { longText, searchPattern } from "./text.js";
import { timelineCard } from "./timeline.js";
import { eventBlock, markFlag } from "./transcript.js";

// A reader this near the end of a live transcript is kept there.
const FOLLOWING_PIXELS = 80;

/** @param {Outcome} outcome */
function detailCard(outcome) {
  const { usage, policy } = outcome;
  const facts = details({
    Episode: h("code", {}, outcome.episode),
    Agent: outcome.agent,
    Image: outcome.image,
    World: outcome.world,
    Seed: outcome.seed,
    Attempt: outcome.attempt || null,
    Group: outcome.group,
    Policy: policy && [...new Set([policy.oldest_version, policy.newest_version])].join(" to "),
    Tokens: usage.input_tokens > 0 && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    Cost: usage.cost > 0 && `$${decimal(usage.cost)}`,
    Untrainable: outcome.untrainable,
    Replaced: outcome.replaced.join(", "),
    Warnings: outcome.warnings.length > 0 && outcome.warnings.map((warning) => longText(warning)),
  });
  return card("Details", null, facts, command(`rollcage show ${outcome.episode}`));
}

/** A served run replaces its failed episodes by itself. @param {Outcome} outcome @param {RegExp | null} pattern */
function errorNotice({ error, status, group, regraded, run }, pattern) {
  const again = status === "error" &&
    !group &&
    !regraded && [
      h("span", { class: "dim" }, "Once the cause is mended, this plays the run's failed episodes again:"),
      command(`rollcage resume ${run}`),
    ];
  return error && notice([longText(error, "", pattern), again], "bad");
}

/** @param {Flag[]} flags @param {HTMLElement} transcript */
function flagNotice(flags, transcript) {
  const lines = flags.map(({ flag, event, detail, count: times }) => {
    const block = transcript.querySelector(`[data-event="${event}"]`);
    return h(
      "div",
      { class: "line" },
      badge(flag, "flag"),
      h("span", { class: "grow" }, detail, times > 1 && ` (${count(times)} times)`),
      block && button({ class: "quiet" }, () => block.scrollIntoView({ block: "center" }), "Go to it"),
    );
  });
  return flags.length > 0 && notice(lines, "flag");
}

/** @param {Place} place @param {Query} filter */
function placeTools({ total, position, previous, next }, filter) {
  /** @param {EpisodeRow | null} row @param {string} words @param {string} key */
  const step = (row, words, key) =>
    h(
      "a",
      { class: "button", href: row && address("episodes", row.episode, filter), "aria-keyshortcuts": key },
      words,
      h("kbd", {}, key),
    );
  const list = episodesAddress({ ...filter, offset: Math.floor((position ?? 0) / PAGE) * PAGE || null });
  return [
    h(
      "a",
      { href: list, "aria-keyshortcuts": "u" },
      position === null ? "Back to the list" : `${count(position + 1)} of ${count(total)}`,
    ),
    step(previous, "Previous", "k"),
    step(next, "Next", "j"),
  ];
}

class EpisodeView {
  /** @type {EpisodeEvent[]} */
  events = [];
  top = h("div", { class: "stack" });
  transcript = h("ol", { class: "transcript" });
  waiting = h("p", { class: "nothing", role: "status" });
  verdict = h("div", { class: "stack verdict" });
  side = h("div", { class: "stack side" });
  /** Where each key leads, once that is known. @type {Promise<Record<string, string | undefined>>} */
  keys = Promise.resolve({});

  /** @param {Visit} visit */
  constructor(visit) {
    this.visit = visit;
    this.filter = filterIn(visit.params);
    this.asked = { id: visit.id, run: this.filter.run };
    this.pattern = searchPattern(visit.params.get("search"));
  }

  /** @param {EpisodeEvent[]} events @param {string} started */
  add(events, started) {
    const fresh = events.filter(({ id }) => id >= this.events.length);
    const isFollowing = scrollY > 0 && innerHeight + scrollY > document.body.scrollHeight - FOLLOWING_PIXELS;
    this.events = this.events.concat(fresh);
    for (const block of nodes(
      fresh.map((event) => eventBlock(event, { started, pattern: this.pattern, flags: [] })),
    )) {
      this.transcript.append(block);
    }
    if (isFollowing && this.transcript.isConnected) scrollTo(0, document.body.scrollHeight);
  }

  /** @param {Flight | Outcome} episode @param {string} run @param {Child} state @param {Child[]} facts */
  headingOf(episode, run, state, ...facts) {
    const runLink = h("a", { href: address("runs", run) }, `run ${shortId(run)}`);
    const under = dotted(
      runLink,
      brief(episode.agent),
      `repeat ${episode.repeat}`,
      ...facts,
      duration(episode.seconds),
      moment(episode.started),
    );
    const made = heading(episode.task, under, []);
    made.querySelector("h1")?.append(h("span", { class: "line" }, state));
    return made;
  }

  /** @param {LiveEpisode} live */
  showLive({ run, episode, events }) {
    this.asked = { id: episode.episode, run };
    this.add(events, episode.started);
    patch(this.top, this.headingOf(episode, run, badge("running", "live")));
    patch(
      this.waiting,
      episode.steps.length > 0 ? `In step ${episode.steps.map(({ id }) => id).join(", ")}…` : "Ending…",
    );
    patch(this.verdict, stepCard(this.events, episode.started, episode));
  }

  /** @param {StoredEpisode} stored */
  showStored(stored) {
    const { outcome, flags, events } = stored;
    const world = events.findLast(({ kind }) => kind === "world")?.data;
    const state = [outcome.status === "scored" && reward(outcome.reward), endingBadges(outcome)];
    this.add(events, outcome.started);
    for (const flag of flags) {
      const block = this.transcript.querySelector(`[data-event="${flag.event}"]`);
      if (block) markFlag(block, flag);
    }
    put(
      this.top,
      this.headingOf(outcome, outcome.run, state, counted(outcome.usage.turns, "turn")),
      errorNotice(outcome, this.pattern),
      flagNotice(flags, this.transcript),
    );
    if (this.transcript.childElementCount > 0) this.waiting.hidden = true;
    else put(this.waiting, "The episode ended before anything was said.");
    put(this.verdict, gradeCard(stored, this.pattern));
    put(
      this.side,
      fileCard(events),
      world && [timelineCard(world), rowCard(world.changes ?? [])],
      stepCard(events, outcome.started),
      detailCard(outcome),
    );
  }

  /** These come after the transcript, which does not wait for them. @param {Outcome} outcome */
  async showNeighbours(outcome) {
    const { signal } = this.visit;
    const { filter } = this;
    /** @type {[Place, Relatives]} */
    const [place, relatives] = await Promise.all([
      ask(["episodes", outcome.episode, "place"], filter, signal),
      ask(["episodes", outcome.episode, "relatives"], {}, signal),
    ]);
    const tools = placeTools(place, filter);
    const [u, k, j] = tools.map((link) => link.getAttribute("href") ?? undefined);
    const other = mostDifferent(relatives, outcome);
    this.top.querySelector(".tools")?.replaceChildren(...tools);
    this.side.lastElementChild?.before(
      ...nodes([groupCard(relatives, outcome, filter), familyCard(relatives, outcome, filter)]),
    );
    return { u, k, j, s: other && address("pair", "", { a: outcome.episode, b: other.episode }) };
  }

  /** It was in flight, and is now neither there nor in the journal. */
  loseContact() {
    this.top.querySelector("h1 .line")?.replaceChildren(badge("no answer", "warn"));
    const advice = `If it was killed, \`rollcage resume ${this.asked.run}\` plays the episode again.`;
    return new Refusal(404, `The process that plays this episode does not answer. ${advice}`);
  }

  async update() {
    const { signal } = this.visit;
    const { id, run } = this.asked;
    /** @type {LiveEpisode | StoredEpisode} */
    const answer = await ask(["episodes", id], { run, first_event: this.events.length }, signal).catch(
      (error) => {
        throw error.status === 404 && this.transcript.isConnected ? this.loseContact() : error;
      },
    );
    if (!("outcome" in answer)) {
      this.showLive(answer);
      return answer.episode.events > this.events.length ? 0 : SOON;
    }
    this.showStored(answer);
    this.keys = this.showNeighbours(answer.outcome).catch((error) => {
      if (!signal.aborted) this.side.prepend(notice(error.message, "bad"));
      return {};
    });
    return null;
  }

  /** @param {string} key */
  async follow(key) {
    const target = (await this.keys)[key];
    if (target && !this.visit.signal.aborted) location.hash = target;
  }
}

/** @param {Visit} visit */
export async function showEpisode(visit) {
  const view = new EpisodeView(visit);
  const first = keepUpdated(visit.signal, () => view.update());
  // A key that is pressed while the page loads counts too.
  const go = (/** @type {string} */ key) => () =>
    first.then(
      () => view.follow(key),
      () => {},
    );
  onKeys(visit.signal, {
    j: go("j"),
    ArrowRight: go("j"),
    k: go("k"),
    ArrowLeft: go("k"),
    u: go("u"),
    s: go("s"),
  });
  await first;
  const story = h("div", { class: "stack story" }, card("Transcript", null, view.transcript, view.waiting));
  put(visit.main, view.top, h("div", { class: "episode" }, view.verdict, story, view.side));
  visit.main.addEventListener("shown", () => {
    const match = view.transcript.querySelector("mark");
    if (match && match.getBoundingClientRect().bottom > innerHeight)
      match.scrollIntoView({ block: "center" });
  });
}
