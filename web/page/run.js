// One run's figures, kept up to date while it plays.
import { address, episodesAddress } from "./address.js";
import { bars, histogram, versionChart } from "./charts.js";
import { ask, Refusal } from "./client.js";
import { h, patch } from "./dom.js";
import { brief, count, counted, decimal, duration, moment, rough, shortId } from "./format.js";
import {
  badge,
  card,
  command,
  dotted,
  endingBadges,
  figure,
  heading,
  linkLine,
  notice,
  pendingNotice,
  reward,
  table,
} from "./parts.js";
import { keepUpdated, LATER, SOON } from "./polling.js";
import { runBadges, runName, runProgress, total, unfinished } from "./runs.js";

const SHOWN_IN_FLIGHT = 12;
// In flight, an episode is a straggler once it has taken this many times the median.
const STRAGGLING = 3;

/** @param {string} text */
const nothing = (text) => h("p", { class: "nothing" }, text);

/** @param {RunFigures} run @param {LiveRun | null} live */
function figures(run, live) {
  const attempted = total(run, "attempted");
  const means = run.agents.map(({ agent, mean, interval }) =>
    figure(
      run.agents.length > 1 ? `Mean reward, ${brief(agent)}` : "Mean reward",
      decimal(mean),
      interval && `95%: ${decimal(interval[0])} to ${decimal(interval[1])}`,
    ),
  );
  return h(
    "dl",
    { class: "figures" },
    figure("Progress", `${count(attempted)} of ${count(Math.max(run.planned, attempted))}`, runProgress(run)),
    means,
    figure(
      "Scored",
      `${count(total(run, "scored"))} of ${count(attempted)}`,
      counted(total(run, "errors"), "error"),
    ),
    !run.regrade &&
      figure(
        "Episodes a second",
        run.rate === null ? "–" : rough(run.rate),
        !run.running && `busy for ${duration(run.busy_seconds)}`,
      ),
    live && figure("In flight", count(live.in_flight), counted(live.sandboxes, "live sandbox")),
    live?.policy &&
      figure("Policy version", count(live.policy.version), live.policy.paused ? "paused" : "generating"),
  );
}

/** @param {RunFigures} run @param {"fault" | "stop" | "flag"} name @param {Record<string, number>} counts @param {(key: string) => string} toneOf */
function countBars(run, name, counts, toneOf) {
  return bars(
    Object.entries(counts).map(([label, value]) => ({
      label,
      value,
      text: count(value),
      tone: toneOf(label),
      href: episodesAddress({ run: run.run, [name]: label, latest: name === "stop" ? true : null }),
    })),
  );
}

/** @param {RunFigures} run */
function rewardCards(run) {
  const spreads = run.agents.map(({ agent: name, histogram: bins }, agent) =>
    card(
      "Rewards",
      run.agents.length > 1 ? brief(name) : "of scored episodes",
      bins?.some((bin) => bin.count > 0)
        ? histogram(bins, (bin) =>
            episodesAddress({
              run: run.run,
              agent: run.agents.length > 1 ? agent : null,
              least: bin.lowest,
              most: bin.highest,
              latest: true,
            }),
          )
        : nothing("No episode has been scored."),
    ),
  );
  return [
    spreads,
    run.versions.length > 0 &&
      card(
        "Reward by policy version",
        "mean",
        versionChart(run.versions, ({ first }) => episodesAddress({ run: run.run, policy: first })),
      ),
  ];
}

/** @param {RunFigures} run */
function phaseCard(run) {
  const episodes = total(run, "indexed");
  const rows = run.phases.map(({ type, seconds }) => ({
    label: type,
    value: seconds,
    text: duration(seconds / episodes),
  }));
  return card(
    "Time by phase",
    "for each episode",
    rows.length > 0 ? bars(rows) : nothing("No step has ended."),
  );
}

/** @param {RunFigures} run */
function slowestCard(run) {
  const rows = table(
    [
      {
        name: "Task",
        kind: "wide",
        cell: (row) =>
          linkLine(
            address("episodes", row.episode, { run: run.run, order: "slowest" }),
            row.task,
            endingBadges(row),
          ),
      },
      { name: "Repeat", kind: "number minor", cell: (row) => row.repeat },
      { name: "Turns", kind: "number minor", cell: (row) => row.turns },
      { name: "Reward", kind: "number", cell: (row) => reward(row.reward) },
      { name: "Time", kind: "number", cell: (row) => duration(row.seconds) },
    ],
    run.slowest,
  );
  return run.slowest.length > 0
    ? card("Stragglers", `the median is ${duration(run.median_seconds)}`, rows)
    : card("Stragglers", null, nothing("No episode has ended."));
}

/** @param {RunFigures} run @param {LiveRun} live */
function flightCard(run, live) {
  /** @param {Flight} flight */
  const straggles = ({ seconds }) =>
    run.median_seconds !== null && seconds > Math.max(STRAGGLING * run.median_seconds, 1);
  const rows = table(
    [
      {
        name: "Task",
        kind: "wide",
        cell: (row) =>
          linkLine(
            address("episodes", row.episode, { run: run.run }),
            row.task,
            straggles(row) && badge("straggler", "warn"),
          ),
      },
      { name: "Repeat", kind: "number minor", cell: (row) => row.repeat },
      { name: "Step", kind: "clipped", cell: (row) => row.steps.map(({ id }) => id).join(", ") || "–" },
      {
        name: "Sandboxes",
        kind: "minor clipped",
        cell: (row) => row.sandboxes.map(({ step, image }) => `${step} (${image})`).join(", ") || "–",
      },
      { name: "Events", kind: "number minor", cell: (row) => count(row.events) },
      { name: "Time", kind: "number", cell: (row) => duration(row.seconds) },
    ],
    live.episodes.slice(0, SHOWN_IN_FLIGHT),
  );
  const which =
    live.in_flight > SHOWN_IN_FLIGHT
      ? `the ${SHOWN_IN_FLIGHT} longest of ${count(live.in_flight)}`
      : "longest first";
  return card("In flight", which, live.in_flight > 0 ? rows : nothing("No episode is in flight."));
}

/** @param {RunFigures} run */
function runHeading(run) {
  return heading(
    runName(run),
    dotted(
      h("code", {}, run.run),
      run.agents.map(({ agent }) => brief(agent)).join(", "),
      moment(run.created),
      run.regrade && ["new grades of ", h("a", { href: address("runs", run.regrade) }, shortId(run.regrade))],
    ).concat(h("i", {}, runBadges(run))),
    [
      h("a", { class: "button", href: address("compare", "", { b: run.run }) }, "Compare"),
      h("a", { class: "button primary", href: episodesAddress({ run: run.run }) }, "Read episodes"),
    ],
  );
}

/** A run may be stopped, or on another machine. @param {RunFigures} run @param {AbortSignal} signal @returns {Promise<LiveRun | null>} */
async function readLive(run, signal) {
  try {
    return run.running ? await ask(["runs", run.run, "live"], {}, signal) : null;
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}

/** @param {Visit} visit */
export async function showRun({ main, id, signal }) {
  await keepUpdated(signal, async () => {
    /** @type {RunFigures} */
    const run = await ask(["runs", id], {}, signal);
    const live = await readLive(run, signal);
    const left = unfinished(run);
    patch(
      main,
      runHeading(run),
      h(
        "div",
        {},
        total(run, "indexed") < run.outcomes && !run.running && pendingNotice(run),
        left > 0 &&
          notice(
            [
              `${counted(left, "episode")} failed or never ended. To play ${left > 1 ? "them" : "it"}:`,
              command(`rollcage resume ${run.run}`),
            ],
            "warn",
          ),
      ),
      figures(run, live),
      h("div", { class: "grid" }, rewardCards(run), !run.regrade && phaseCard(run)),
      live && flightCard(run, live),
      h(
        "div",
        { class: "grid" },
        card(
          "Faults by owner",
          "of all attempts",
          countBars(run, "fault", run.faults, (fault) => (fault === "agent" ? "warn" : "bad")),
        ),
        card(
          "Stops",
          null,
          countBars(run, "stop", run.stops, (stop) => (stop === "done" ? "" : "warn")),
        ),
        card(
          "Audit flags",
          "leads to read",
          countBars(run, "flag", run.flags, () => "flag"),
        ),
      ),
      !run.regrade && slowestCard(run),
    );
    return run.running || run.pending > 0 ? 2 * SOON : LATER;
  });
}
