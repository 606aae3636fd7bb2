// Two runs, or two agents of one, task by task.
import { address, episodesAddress, exactly } from "./address.js";
import { swing } from "./charts.js";
import { ask } from "./client.js";
import { h, patch, put } from "./dom.js";
import { brief, count, counted, decimal, moment, shortId, signed } from "./format.js";
import {
  badge,
  command,
  empty,
  field,
  figure,
  heading,
  notice,
  offsetIn,
  PAGE,
  pager,
  pendingNotice,
  select,
  table,
} from "./parts.js";
import { keepUpdated, SOON } from "./polling.js";
import { runName } from "./runs.js";

/** A side is RUN:AGENT, with the agent's number from 1, as for `rollcage compare`. @param {string} side */
function parse(side) {
  const [run, number = "1"] = side.split(":");
  return { run, agent: Number(number) - 1 };
}

/** @param {RunRow[]} runs */
function sidesOf(runs) {
  return runs.flatMap((run) =>
    run.agents.map(({ agent }, index) => ({
      side: index > 0 ? `${run.run}:${index + 1}` : run.run,
      name: runName(run),
      words: [
        shortId(run.run),
        runName(run).slice(0, 40),
        brief(agent).slice(0, 40),
        moment(run.created),
      ].join(" · "),
    })),
  );
}

/** @param {Pairing} pairing */
const isClear = ({ interval }) => interval !== null && (interval[0] > 0 || interval[1] < 0);

/** @param {Pairing} pairing */
const range = ({ interval }) => (interval ? `${signed(interval[0])} to ${signed(interval[1])}` : "–");

/** @param {Comparison} all */
function summary(all) {
  const tone = isClear(all) ? (Number(all.difference) > 0 ? "good" : "bad") : "";
  const left = [
    all.broken && `${count(all.broken)} with an error`,
    all.unscored && `${count(all.unscored)} unscored`,
    all.unpaired && `${count(all.unpaired)} unpaired`,
  ];
  return [
    h(
      "div",
      {},
      pendingNotice(all),
      all.pairs === 0 &&
        notice("No task and repeat was scored on both sides. Choose two runs of the same tasks.", "warn"),
      !all.same_seed && notice("The runs have different seeds, so a pair shares only its task.", "warn"),
      !all.same_versions && notice("Some tasks changed between the two runs.", "warn"),
    ),
    h(
      "dl",
      { class: "figures" },
      figure(
        "B less A",
        h("span", { class: tone }, signed(all.difference)),
        all.interval && `95%: ${range(all)}`,
      ),
      figure("Mean of A", decimal(all.mean_a)),
      figure("Mean of B", decimal(all.mean_b)),
      figure("Tasks", count(all.total), `${count(all.better)} better, ${count(all.worse)} worse`),
      figure("Scored pairs", count(all.pairs), left.filter(Boolean).join(", ")),
    ),
  ];
}

/** @param {Comparison} all @param {string} a @param {string} b */
function taskTable({ tasks }, a, b) {
  const most = Math.max(1, ...tasks.map(({ difference }) => Math.abs(difference ?? 0)));
  /** @param {string} side @param {string} task @param {number | null} mean */
  const link = (side, task, mean) =>
    h(
      "a",
      { href: episodesAddress({ ...parse(side), task: exactly(task) }), title: "Read these episodes" },
      decimal(mean),
    );
  return table(
    [
      {
        name: "Task",
        kind: "wide",
        cell: (row) =>
          h(
            "div",
            { class: "line" },
            h("span", { class: "name" }, row.task),
            !row.same_versions && badge("changed", "warn"),
            row.broken > 0 && badge(counted(row.broken, "broken pair"), "bad"),
          ),
      },
      { name: "Mean of A", kind: "number", cell: (row) => link(a, row.task, row.mean_a) },
      { name: "Mean of B", kind: "number", cell: (row) => link(b, row.task, row.mean_b) },
      {
        name: "B less A",
        kind: "number",
        cell: (row) => h(isClear(row) ? "b" : "span", {}, signed(row.difference)),
      },
      { name: "Change", kind: "minor meter", cell: (row) => swing(row.difference ?? 0, most) },
      { name: "95% interval", kind: "number minor dim", cell: range },
      { name: "Pairs", kind: "number minor", cell: (row) => count(row.pairs) },
    ],
    tasks,
  );
}

/** @param {Visit} visit */
export async function showComparison({ main, params, signal }) {
  /** @type {RunList} */
  const { runs } = await ask(["runs"], { limit: 200 }, signal);
  const sides = sidesOf(runs);
  if (sides.length < 2) {
    const example = command("rollcage run demo --agent nop --agent oracle -n 4");
    return put(
      main,
      heading("Compare"),
      empty("Nothing to compare yet", "It takes two runs, or one with two agents.", example),
    );
  }
  // By default, the newest against the one before it that played the same tasks.
  const b = params.get("b") ?? (runs[0].agents.length > 1 ? sides[1] : sides[0]).side;
  const others = sides.filter(({ side }) => side !== b);
  const bName = sides.find(({ side }) => side === b)?.name;
  const a = params.get("a") ?? (others.find(({ name }) => name === bName) ?? others[0]).side;
  const choices = sides.map(({ side, words }) => [side, words]);
  const [first, second] = [select("a", choices, a), select("b", choices, b)];
  const form = h(
    "form",
    { class: "filter" },
    field("A, the baseline", first, "half"),
    field("B", second, "half"),
  );
  const place = h("div", { class: "stack" });
  const offset = offsetIn(params);

  form.addEventListener("change", () =>
    location.assign(address("compare", "", { a: first.value, b: second.value })),
  );
  history.replaceState(null, "", address("compare", "", { a, b, offset: offset || null }));
  await keepUpdated(signal, async () => {
    const query = {
      a: parse(a).run,
      agent_a: parse(a).agent,
      b: parse(b).run,
      agent_b: parse(b).agent,
      offset,
      limit: PAGE,
    };
    /** @type {Comparison} */
    const all = await ask(["comparison"], query, signal);
    patch(
      place,
      summary(all),
      all.total > 0 && taskTable(all, a, b),
      pager(offset, all.total, (at) => address("compare", "", { a, b, offset: at })),
    );
    return all.pending > 0 ? 2 * SOON : null;
  });
  put(
    main,
    heading("Compare", [
      h("span", {}, "A pair is two episodes of the same task and repeat. The largest changes come first."),
    ]),
    form,
    place,
  );
}
