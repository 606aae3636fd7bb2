// The list of episodes, and its filter.
import { address, episodesAddress } from "./address.js";
import { ask, Refusal } from "./client.js";
import { h, patch, put } from "./dom.js";
import { brief, counted, duration, moment, shortId } from "./format.js";
import {
  badge,
  command,
  empty,
  endingBadges,
  field,
  heading,
  linkLine,
  offsetIn,
  onKeys,
  PAGE,
  pager,
  pendingNotice,
  reward,
  select,
  table,
} from "./parts.js";
import { keepUpdated, SOON } from "./polling.js";
import { runName } from "./runs.js";

const CONTROLS = ["search", "run", "task", "least", "most", "status", "stop", "fault", "flag", "order"];
// Parts of a filter that only links set, and how each is said.
/** @type {Record<string, (value: string) => string>} */
const NARROWINGS = {
  agent: (value) => `agent ${Number(value) + 1}`,
  group: (value) => `group ${value}`,
  policy: (value) => `policy version ${value}`,
  latest: () => "last attempts only",
};
const ORDERS = [
  ["", "Newest first"],
  ["oldest", "Oldest first"],
  ["lowest", "Lowest reward"],
  ["highest", "Highest reward"],
  ["slowest", "Slowest first"],
];
const TYPING_PAUSE = 150;

/** @param {URLSearchParams} params @returns {Query} */
export function filterIn(params) {
  const names = [...CONTROLS, ...Object.keys(NARROWINGS)];
  return Object.fromEntries([...params].filter(([name, value]) => value && names.includes(name)));
}

/** The choices of a run. @param {RunRow[]} runs */
export const runChoices = (runs) =>
  runs.map((run) => [run.run, `${shortId(run.run)} · ${runName(run).slice(0, 60)}`]);

/** @param {URLSearchParams} params @param {RunRow[]} runs @param {string[]} flags */
function filterForm(params, runs, flags) {
  /** @param {string} name @param {import("./dom.js").Attributes} more */
  const input = (name, more) => h("input", { name, value: params.get(name), autocomplete: "off", ...more });
  /** @param {string} name @param {string[]} values @param {string[][]} [first] */
  const choice = (name, values, first = []) =>
    select(name, [["", "All"], ...first, ...values.map((value) => [value])], params.get(name));
  const number = { type: "number", step: "any" };
  return h(
    "form",
    { class: "filter", role: "search" },
    field(
      "Search transcripts",
      input("search", { type: "search", placeholder: 'words, "a phrase", prefix*' }),
      "half",
    ),
    field("Task", input("task", { placeholder: "part of its name" }), "quarter"),
    field("Run", choice("run", [], runChoices(runs)), "quarter"),
    field("Reward from", input("least", number)),
    field("Reward to", input("most", number)),
    field("Status", choice("status", ["scored", "unscored", "error", "cancelled"])),
    field("Stop", choice("stop", ["done", "timeout", "max_turns", "max_tokens", "crash", "out_of_memory"])),
    field("Fault", choice("fault", ["agent", "task", "model", "infra"], [["any", "Any fault"]])),
    field("Audit flag", choice("flag", flags, [["any", "Any flag"]])),
    field("Order", select("order", ORDERS, params.get("order")), "quarter"),
  );
}

/** @param {EpisodeRow[]} episodes @param {Query} filter */
function episodeTable(episodes, filter) {
  /** @param {EpisodeRow} row */
  const task = (row) => [
    linkLine(
      address("episodes", row.episode, filter),
      row.task,
      endingBadges(row),
      row.flags.map((flag) => badge(flag, "flag")),
      row.retried && badge("retried"),
      row.from && badge("fork"),
    ),
    row.error && h("div", { class: "dim aside" }, row.error),
  ];
  return table(
    [
      { name: "Reward", kind: "number", cell: (row) => reward(row.reward) },
      { name: "Task", kind: "wide", cell: task },
      { name: "Repeat", kind: "number minor", cell: (row) => row.repeat },
      { name: "Agent", kind: "minor clipped", cell: (row) => brief(row.agent) },
      { name: "Turns", kind: "number minor", cell: (row) => row.turns },
      { name: "Time", kind: "number", cell: (row) => duration(row.seconds) },
      { name: "Started", kind: "minor dim", cell: (row) => moment(row.started) },
      { name: "Episode", kind: "minor dim", cell: (row) => h("code", {}, shortId(row.episode)) },
    ],
    episodes,
  );
}

const clearButton = () => h("a", { class: "button", href: episodesAddress({}) }, "Clear the filter");

/** @param {{ total: number, episodes: EpisodeRow[] } & Indexed} list @param {Query} filter @param {number} offset */
function results(list, filter, offset) {
  const isFiltered = Object.keys(filter).some((name) => name !== "order");
  const narrowings = Object.entries(NARROWINGS).map(
    ([name, words]) =>
      name in filter &&
      h(
        "a",
        {
          class: "badge",
          href: episodesAddress({ ...filter, [name]: null }),
          title: "Take this out of the filter",
        },
        `${words(String(filter[name]))} ×`,
      ),
  );
  const none = isFiltered
    ? empty(
        "No episode matches",
        filter.search
          ? "A search finds whole words. End one with `*` to find longer ones too."
          : "Take something out of the filter.",
        clearButton(),
      )
    : empty(
        "No episodes yet",
        "Start a run in a terminal, and then reload this page.",
        command("rollcage run demo -n 4"),
      );
  return [
    h(
      "div",
      { class: "line tally", role: "status" },
      h("b", {}, counted(list.total, "episode")),
      narrowings,
      isFiltered && list.total > 0 && h("a", { href: episodesAddress({}) }, "Clear the filter"),
    ),
    h("div", {}, pendingNotice(list)),
    list.total > 0 ? episodeTable(list.episodes, filter) : list.pending === 0 && none,
    pager(offset, list.total, (at) => episodesAddress({ ...filter, offset: at })),
  ];
}

/** The list holds still once it is whole, so that no row moves under the reader. @param {HTMLElement} place @param {Query} filter @param {number} offset @param {AbortSignal} signal */
async function list(place, filter, offset, signal) {
  try {
    await keepUpdated(signal, async () => {
      const answer = await ask(["episodes"], { ...filter, offset, limit: PAGE }, signal);
      patch(place, results(answer, filter, offset));
      return answer.pending > 0 ? 2 * SOON : null;
    });
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Refusal)) throw error;
    put(place, empty("This filter gave no list", error.message, clearButton()));
  }
}

/** @param {Visit} visit */
export async function showEpisodes({ main, params, signal, about }) {
  /** @type {RunList} */
  const { runs } = await ask(["runs"], { limit: 200 }, signal);
  const form = filterForm(params, runs, about.flags);
  const place = h("div", { class: "stack" });
  let asking = new AbortController();
  let timer = 0;

  function apply() {
    if (signal.aborted) return;
    const changed = new URLSearchParams(params);
    for (const [name, value] of new FormData(form)) changed.set(name, String(value));
    history.replaceState(null, "", episodesAddress(filterIn(changed)));
    asking.abort();
    asking = new AbortController();
    void list(place, filterIn(changed), 0, asking.signal);
  }

  signal.addEventListener("abort", () => asking.abort());
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    timer = setTimeout(apply, event.target instanceof HTMLSelectElement ? 0 : TYPING_PAUSE);
  });
  onKeys(signal, {
    "/": () => form.querySelector("input")?.focus(),
    j: () => place.querySelector("tbody")?.querySelector("a")?.click(),
  });
  await list(place, filterIn(params), offsetIn(params), asking.signal);
  put(main, heading("Episodes"), form, place);
}
