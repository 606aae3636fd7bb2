// The worlds on offer, and a private copy of one in which to try its tools.
import { address } from "./address.js";
import { rowCard } from "./changes.js";
import { ask, post, Refusal } from "./client.js";
import { h, put } from "./dom.js";
import { counted, duration, worldTime } from "./format.js";
import { badge, card, details, dotted, field, folded, heading, notice, prose, select } from "./parts.js";
import { longText, pictures } from "./text.js";
import { toolForm } from "./tool_form.js";

const SOURCES = {
  given: "Named on the command line",
  stored: "Used by runs",
  "built-in": "Built-in worlds",
  app: "Built-in apps, with no data",
};

/** @param {Visit} visit */
export async function showWorlds({ main, signal }) {
  /** @type {{ worlds: { name: string, source: string, description: string | null }[] }} */
  const { worlds } = await ask(["worlds"], {}, signal);
  const sections = Object.entries(SOURCES).map(([source, title]) => {
    const tiles = worlds
      .filter((world) => world.source === source)
      .map(({ name, description }) =>
        h(
          "a",
          { class: "card tile", href: address("worlds", name) },
          h("b", {}, name),
          h("span", { class: "dim" }, description),
        ),
      );
    return (
      tiles.length > 0 &&
      h(
        "section",
        { class: "stack", "aria-label": title },
        h("h2", {}, title),
        h("div", { class: "tiles" }, tiles),
      )
    );
  });
  put(
    main,
    heading("Worlds", [h("span", {}, prose("To add one of your own, run `rollcage view FOLDER`."))]),
    sections,
  );
}

/** @param {Trial} trial @param {Trial["roles"][number]} role */
function worldCard({ description, apps }, role) {
  const lines = apps.map(({ name, description, tools }) => [
    name,
    [description, " ", h("span", { class: "dim" }, counted(tools.length, "tool"))],
  ]);
  return card(
    "Card",
    role.card.deterministic === false ? "not deterministic" : "deterministic",
    description && longText(description),
    details(Object.fromEntries(lines)),
    folded("agent-env.json", longText(JSON.stringify(role.card, null, 2), "code output")),
  );
}

/** @param {string} tool @param {ToolAnswer} answer */
function answerCards(tool, answer) {
  return [
    card(
      "Answer",
      [answer.is_error && badge("error", "bad"), ` ${tool}, ${duration(answer.seconds)}`],
      longText(answer.text, "code output"),
      pictures(answer.images),
    ),
    rowCard(answer.changes, answer.more_changes),
  ];
}

class TrialView {
  about = h("div", {});
  chooser = h("div", { class: "filter" });
  tool = h("div", { class: "stack" });
  answer = h("div", { class: "stack", role: "status" });
  clock = h("time", {});

  /** @param {Trial} trial @param {AbortSignal} signal */
  constructor(trial, signal) {
    this.trial = trial;
    this.signal = signal;
    this.role = trial.roles[0];
    this.toolName = "";
    put(this.clock, worldTime(trial.clock));
    this.showChoices();
    this.showTool();
  }

  showChoices() {
    const { tools } = this.role;
    if (!tools.some(({ name }) => name === this.toolName)) this.toolName = tools[0]?.name ?? "";
    const roles = select(
      "role",
      this.trial.roles.map(({ name }) => [name]),
      this.role.name,
    );
    const names = select(
      "tool",
      tools.map(({ name }) => [name]),
      this.toolName,
    );
    roles.addEventListener("change", () => {
      this.role = this.trial.roles[roles.selectedIndex];
      this.showChoices();
      this.showTool();
    });
    names.addEventListener("change", () => {
      this.toolName = names.value;
      this.showTool();
    });
    put(this.chooser, field("Tool", names, "half"), field("Role", roles, "half"));
    put(this.about, worldCard(this.trial, this.role));
  }

  showTool() {
    const tool = this.role.tools.find(({ name }) => name === this.toolName);
    put(
      this.tool,
      tool
        ? [
            longText(tool.description ?? ""),
            toolForm(tool, (argumentText) => this.call(tool.name, argumentText)),
          ]
        : h("p", { class: "dim" }, "This role has no tools. Choose another."),
    );
  }

  /** @param {string} tool @param {string} argumentText */
  async call(tool, argumentText) {
    const { role } = this;
    const body = `{"role":${JSON.stringify(role.name)},"tool":${JSON.stringify(tool)},"arguments":${argumentText}}`;
    try {
      /** @type {ToolAnswer} */
      const answer = await post(["trials", this.trial.trial, "calls"], body, this.signal);
      const hasOtherTools = JSON.stringify(answer.tools) !== JSON.stringify(role.tools);
      role.tools = answer.tools;
      if (hasOtherTools) this.showChoices();
      if (hasOtherTools && this.toolName !== tool) this.showTool();
      put(this.clock, worldTime(answer.clock));
      put(this.answer, answerCards(tool, answer));
    } catch (error) {
      if (error instanceof Refusal) put(this.answer, notice(prose(error.message), "bad"));
      else if (!this.signal.aborted) throw error;
    }
    this.answer.firstElementChild?.scrollIntoView({ block: "nearest" });
  }
}

/** @param {Visit} visit */
export async function showWorld({ main, id, params, signal }) {
  const seed = Number(params.get("seed") ?? 0);
  const view = new TrialView(await post(["trials"], JSON.stringify({ world: id, seed }), signal), signal);
  const seedInput = h("input", { class: "seed", type: "number", min: 0, required: true, value: seed });
  const again = h(
    "form",
    { class: "tools" },
    h("label", { class: "line" }, "Seed", seedInput),
    h("button", {}, "Start again"),
  );
  again.addEventListener("submit", (event) => {
    event.preventDefault();
    history.replaceState(null, "", address("worlds", id, { seed: seedInput.valueAsNumber || null }));
    dispatchEvent(new HashChangeEvent("hashchange"));
  });
  put(
    main,
    heading(id, dotted("A private copy, which nothing else sees", ["its clock reads ", view.clock]), again),
    h(
      "div",
      { class: "halves" },
      card("Try a tool", null, view.chooser, view.tool),
      h("div", { class: "stack" }, view.answer, view.about),
    ),
  );
}
