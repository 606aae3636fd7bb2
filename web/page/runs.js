// The list of runs, and the sandboxes that this server keeps for its clients.
import { address } from "./address.js";
import { progress } from "./charts.js";
import { ask, get } from "./client.js";
import { h, patch } from "./dom.js";
import { brief, count, counted, moment, shortId } from "./format.js";
import {
  badge,
  card,
  command,
  empty,
  heading,
  linkLine,
  offsetIn,
  PAGE,
  pager,
  pendingNotice,
  reward,
  table,
} from "./parts.js";
import { keepUpdated, LATER, SOON } from "./polling.js";

/** Over all of a run's agents. @param {RunRow} run @param {"attempted" | "scored" | "errors" | "cancelled" | "flagged" | "indexed"} name */
export const total = (run, name) => run.agents.reduce((sum, agent) => sum + agent[name], 0);

/** @param {RunRow} run */
export const runName = (run) => run.targets.map(brief).join(", ") || shortId(run.run);

/** How many episodes `resume` would play. @param {RunRow} run */
export function unfinished(run) {
  if (run.running || run.served || run.regrade || total(run, "indexed") < run.outcomes) return 0;
  return Math.max(run.planned - total(run, "attempted"), 0) + total(run, "errors") + total(run, "cancelled");
}

/** @param {RunRow} run */
export function runBadges(run) {
  return [
    run.running && badge("running", "live"),
    unfinished(run) > 0 && badge("unfinished", "warn"),
    run.served && badge("served"),
    run.regrade && badge("regrade"),
  ];
}

/** @param {RunRow} run */
export function runProgress(run) {
  const [attempted, scored, errors, cancelled] = /** @type {const} */ ([
    "attempted",
    "scored",
    "errors",
    "cancelled",
  ]).map((name) => total(run, name));
  const parts = [
    { value: scored, tone: "", label: "scored" },
    { value: attempted - scored - errors - cancelled, tone: "plain", label: "unscored" },
    { value: cancelled, tone: "warn", label: "cancelled" },
    { value: errors, tone: "bad", label: "ended in error" },
  ];
  return progress(parts, Math.max(run.planned, attempted));
}

/** @param {number} value @param {string} tone */
const unlessNone = (value, tone) =>
  h("span", { class: value > 0 ? tone : "dim" }, value > 0 ? count(value) : "–");

/** @param {RunRow[]} runs */
function runTable(runs) {
  return table(
    [
      {
        name: "Tasks",
        kind: "wide",
        cell: (run) => linkLine(address("runs", run.run), runName(run), runBadges(run)),
      },
      {
        name: "Agent",
        kind: "minor clipped",
        cell: (run) => run.agents.map(({ agent }) => h("div", { title: agent }, brief(agent))),
      },
      {
        name: "Mean reward",
        kind: "number",
        cell: (run) => run.agents.map(({ mean }) => h("div", {}, reward(mean))),
      },
      { name: "Progress", kind: "minor meter", cell: runProgress },
      {
        name: "Scored",
        kind: "number",
        cell: (run) => `${count(total(run, "scored"))} of ${count(total(run, "attempted"))}`,
      },
      { name: "Errors", kind: "number minor", cell: (run) => unlessNone(total(run, "errors"), "bad") },
      { name: "Flagged", kind: "number minor", cell: (run) => unlessNone(total(run, "flagged"), "flag") },
      { name: "Begun", kind: "minor dim", cell: (run) => moment(run.created) },
      { name: "Run", kind: "minor dim", cell: (run) => h("code", {}, shortId(run.run)) },
    ],
    runs,
  );
}

/** @param {AbortSignal} signal */
async function clientSandboxes(signal) {
  /** @type {{ sandboxes: { id: string, image: string, created_at: string }[], next?: string }} */
  const { sandboxes, next } = await get(["v1", "sandboxes"], { state: "running", limit: PAGE }, signal);
  if (sandboxes.length === 0) return null;
  const rows = table(
    [
      { name: "Sandbox", cell: ({ id }) => h("code", {}, id) },
      { name: "Image", kind: "wide", cell: ({ image }) => image },
      { name: "Created", kind: "minor dim", cell: (sandbox) => moment(sandbox.created_at) },
    ],
    sandboxes,
  );
  return card("Clients' sandboxes", next ? `the oldest ${PAGE}` : `${count(sandboxes.length)} running`, rows);
}

/** @param {Visit} visit */
export async function showRuns({ main, params, signal, about }) {
  const offset = offsetIn(params);
  await keepUpdated(signal, async () => {
    /** @type {RunList} */
    const list = await ask(["runs"], { offset, limit: PAGE }, signal);
    const sandboxes = about.serves_sandboxes && (await clientSandboxes(signal));
    patch(
      main,
      heading("Runs", [h("span", {}, counted(list.total, "run"), " in ", h("code", {}, about.home))]),
      h("div", {}, pendingNotice(list)),
      list.total === 0
        ? empty(
            "No runs yet",
            "Start one in a terminal, and it appears here.",
            command("rollcage run demo -n 4"),
          )
        : [runTable(list.runs), pager(offset, list.total, (at) => address("runs", "", { offset: at }))],
      sandboxes,
    );
    return list.pending > 0 || list.runs.some((run) => run.running) ? 2 * SOON : LATER;
  });
}
