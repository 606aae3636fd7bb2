// What the graders said.
import { h } from "./dom.js";
import { asText, decimal } from "./format.js";
import { badge, card, folded, reward } from "./parts.js";
import { longText } from "./text.js";

/** @type {Record<string, string>} */
const MEMBER_TYPES = {
  score: "number",
  weight: "number",
  penalty: "number",
  gate: "boolean",
  reason: "string",
};

/** A check's result is an object. A test script's is a number, or any JSON that it wrote. @param {unknown} value @returns {Score} */
function asScore(value) {
  if (typeof value === "number") return { score: value };
  const members = Object.entries(value && typeof value === "object" && "score" in value ? value : {});
  const fits = members.every(
    ([name, member]) =>
      member === null || !Object.hasOwn(MEMBER_TYPES, name) || typeof member === MEMBER_TYPES[name],
  );
  return members.length > 0 && fits ? /** @type {Score} */ (value) : { score: null, reason: asText(value) };
}

/** @param {string} name @param {Score} result @param {RegExp | null} pattern */
function scoreLine(name, { score, weight, gate, reason, penalty, ...more }, pattern) {
  return h(
    "li",
    {},
    h(
      "div",
      { class: "line" },
      h("span", { class: "grow" }, name),
      gate && badge("gate"),
      Boolean(penalty) && badge(`penalty ${decimal(penalty)}`),
      Boolean(weight) && weight !== 1 && badge(`weight ${decimal(weight)}`),
      score !== null && (score > 1 ? h("span", { class: "reward" }, decimal(score)) : reward(score)),
    ),
    reason && longText(reason, "dim", pattern),
    Object.entries(more).map(([key, value]) =>
      folded(key, longText(JSON.stringify(value, null, 2), "code", pattern)),
    ),
  );
}

/** @param {EventData} grade @param {string | undefined} step @param {RegExp | null} pattern */
function graderOutput(
  { state, check, output, problem, exit_status: status, timed_out: timedOut },
  step,
  pattern,
) {
  if (!output && !problem) return null;
  const whose = check || step ? `Output of ${check ?? step}` : "The grader's output";
  const ending = timedOut ? ", timed out" : status ? `, exit ${status}` : "";
  const part = folded(
    whose + (state === "start" ? " on the untouched start" : "") + ending,
    problem && longText(problem, "bad"),
    output && longText(output.trimEnd(), "code output", pattern),
  );
  part.open = state !== "start";
  return part;
}

/** @param {StoredEpisode} episode @param {RegExp | null} pattern */
export function gradeCard({ outcome, events }, pattern) {
  const scores = Object.entries(outcome.rewards ?? {}).map(([name, value]) =>
    scoreLine(name, asScore(value), pattern),
  );
  const steps = events.filter(({ kind, data }) => kind === "step" && data.type === "grade");
  const stepAfter = (/** @type {number} */ at) =>
    steps.length > 1 ? steps.find(({ id }) => id > at)?.data.id : undefined;
  const why = outcome.status === "unscored" ? "The task has no grader." : "No grader gave a score.";
  return card(
    "Grades",
    outcome.grading && `${outcome.grading} grading`,
    scores.length > 0 ? h("ul", { class: "rows" }, scores) : h("p", { class: "dim" }, why),
    events.map(({ kind, data }, at) => kind === "grade" && graderOutput(data, stepAfter(at), pattern)),
  );
}
