// Stored audits, and each one's findings.
import { address } from "./address.js";
import { ask } from "./client.js";
import { h, put } from "./dom.js";
import { count, counted, duration, moment, shortId } from "./format.js";
import {
  badge,
  card,
  command,
  dotted,
  empty,
  figure,
  folded,
  heading,
  linkLine,
  notice,
  offsetIn,
  PAGE,
  pager,
  table,
} from "./parts.js";
import { longText } from "./text.js";

/** @param {Audit} audit */
function verdicts({ complete, flawed, unknown, sound, tasks }) {
  return [
    flawed > 0 && badge(`${count(flawed)} flawed`, "bad"),
    unknown > 0 && badge(`${count(unknown)} unknown`, "warn"),
    tasks > 0 && sound === tasks && badge("sound", "good"),
    !complete && badge("cut short", "warn"),
  ];
}

/** @param {Visit} visit */
export async function showAudits({ main, params, signal }) {
  const offset = offsetIn(params);
  /** @type {{ total: number, audits: Audit[] }} */
  const { total, audits } = await ask(["audits"], { offset, limit: PAGE }, signal);
  const rows = table(
    [
      {
        name: "Audited",
        kind: "wide",
        cell: (audit) => linkLine(address("audits", audit.audit), audit.targets.join(", "), verdicts(audit)),
      },
      { name: "Tasks", kind: "number", cell: (audit) => count(audit.tasks) },
      { name: "Findings", kind: "number", cell: (audit) => count(audit.findings) },
      { name: "Time", kind: "number minor", cell: (audit) => duration(audit.seconds) },
      { name: "Ended", kind: "minor dim", cell: (audit) => moment(audit.created) },
      { name: "Audit", kind: "minor dim", cell: (audit) => h("code", {}, shortId(audit.audit)) },
    ],
    audits,
  );
  const advice =
    "An audit tries to earn a task's reward without the work. Run one, and then reload this page.";
  put(
    main,
    heading(
      "Audits",
      null,
      h("a", { class: "button", href: address("episodes", "", { flag: "any" }) }, "Flagged episodes"),
    ),
    total > 0
      ? [rows, pager(offset, total, (at) => address("audits", "", { offset: at }))]
      : empty("No audits yet", advice, command("rollcage audit demo")),
  );
}

/** @param {Finding[]} findings @param {string} tone */
function findingList(findings, tone) {
  const items = findings.map(({ probe, detail, fix, reason, replay }) =>
    h(
      "li",
      { class: "finding" },
      h("div", {}, badge(probe, tone)),
      longText(detail),
      fix && h("div", { class: "labelled" }, h("b", {}, "Fix"), longText(fix)),
      reason && h("div", { class: "labelled" }, h("b", {}, "Waived"), longText(reason)),
      replay && h("div", { class: "labelled" }, h("b", {}, "Replay"), command(replay)),
    ),
  );
  return h("ul", { class: "rows" }, items);
}

/** @param {AuditReport} report */
function reportCard({ task, sound, findings, waived = [], notes = [], error }) {
  const asides = folded(
    [waived.length > 0 && `${count(waived.length)} waived`, notes.length > 0 && counted(notes.length, "note")]
      .filter(Boolean)
      .join(", "),
    findingList([...waived, ...notes], ""),
  );
  // The notes say why there is no verdict.
  asides.open = sound === null;
  return card(
    task,
    sound === null ? badge("unknown", "warn") : sound ? badge("sound", "good") : badge("flawed", "bad"),
    error && notice(longText(error), "bad"),
    findings.length > 0 && findingList(findings, "bad"),
    waived.length + notes.length > 0 && asides,
  );
}

/** @param {Visit} visit */
export async function showAudit({ main, id, params, signal }) {
  const offset = offsetIn(params);
  /** @type {{ audit: Audit, total: number, reports: AuditReport[] }} */
  const { audit, total, reports } = await ask(["audits", id], { offset, limit: PAGE }, signal);
  put(
    main,
    heading(
      `Audit of ${audit.targets.join(", ")}`,
      dotted(
        moment(audit.created),
        duration(audit.seconds),
        audit.folder && ["in ", h("code", {}, audit.folder)],
      ),
    ),
    !audit.complete &&
      notice("This audit was cut short, so some tasks are missing. Run it again for them.", "warn"),
    h(
      "dl",
      { class: "figures" },
      figure(
        "Flawed",
        h("span", { class: audit.flawed > 0 ? "bad" : null }, count(audit.flawed)),
        counted(audit.findings, "finding"),
      ),
      figure("Unknown", count(audit.unknown)),
      figure("Sound", count(audit.sound), `of ${counted(audit.tasks, "task")}`),
    ),
    reports.map(reportCard),
    pager(offset, total, (at) => address("audits", id, { offset: at })),
  );
}
