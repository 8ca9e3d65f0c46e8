// A run: its timeline while it goes, and what really happened once it is at rest.

import { call, get, now, path } from "./api.js";
import { h } from "./dom.js";
import * as parts from "./parts.js";
import { badge, label, link, notice, section } from "./parts.js";
import { to } from "./place.js";
import { Timeline } from "./timeline.js";
import { count, duration, isBusy, verb } from "./words.js";

const ORDERS = {
  resume: ["Resume"],
  again: ["Run again", "Start the commands that were cut off a second time?", "resume?run_again=true"],
  rollback: ["Roll back", "Undo all that this run has done?"],
  keep: ["Keep", "Commit this run as far as it got? It cannot be rolled back after that."],
};

/** For each way that a run comes to rest: a tone, the verdict, the next move, and the orders that it takes. */
const VERDICTS = {
  committed: ["good", "The run is committed."],
  kept: ["good", "The run is kept as far as it got."],
  rolled_back: ["undo", "The run was rolled back. Nothing of it is left."],
  committed_with_owed_work: [
    "warn",
    "The run is committed, but its clean-up is not finished.",
    "Deal with the cause. The next run tries the owed work again.",
  ],
  partly_rolled_back: [
    "bad",
    "The run was only partly rolled back.",
    "What is left is in state. A new plan shows what remains to be done.",
  ],
  paused: [
    "warn",
    "The run is paused, and holds the stack.",
    "Nothing was undone. Resume tries the failed steps again.",
    ["keep", "rollback", "resume"],
  ],
  needs_attention: [
    "bad",
    "The rollback is stuck, and holds the stack.",
    "Deal with the cause. Resume tries the failed undos again.",
    ["keep", "resume"],
  ],
};

export function run(stack, id) {
  const route = path`/stacks/${stack}/runs/${id}`;
  const timeline = new Timeline();
  let run;
  // Set if the process that drove a run on local state has died.
  let orphaned = false;

  const orders = (names, { button, mayApprove }) =>
    mayApprove &&
    names.map((name) => {
      const [text, question, order = name] = ORDERS[name];
      return button(text, () => call("POST", `${route}/${order}`), { question, primary: name === "resume" });
    });

  function verdict(context) {
    if (orphaned) {
      const news = [
        h("strong", "Nothing drives this run any more."),
        h("p", "Its process has ended, and it holds the stack."),
      ];
      return notice(
        "warn",
        news,
        orders(run.status === "applying" ? ["rollback", "resume"] : ["resume"], context),
      );
    }
    if (!run.report) return null;
    const [tone, text, next, names = []] = VERDICTS[run.status];
    const started = run.report.commands;
    const hasDoubts = run.status === "paused" && started.some(({ result }) => result === "in_doubt");
    const lasts = run.status === "rolled_back" && started.length > 0;
    return notice(
      tone,
      [h("strong", lasts ? "The run was rolled back. What its commands did was not undone." : text), next && h("p", next)],
      orders(hasDoubts ? ["keep", "rollback", "again"] : names, context),
    );
  }

  return {
    title: `Run ${id} of ${stack}`,
    async load() {
      if (run?.ended) return;
      try {
        const news = await get(`${route}/timeline?cursor=${timeline.cursor}`);
        timeline.takeIn(news);
        [run, orphaned] = [news.run, false];
      } catch (failure) {
        orphaned = failure.message.includes("nothing drives run");
        if (!orphaned) throw failure;
      }
    },
    isLive: () => isBusy(run) && !orphaned,
    view(context) {
      const start = Date.parse(run.started);
      const clock = this.isLive() && !context.isLost ? now() : undefined;
      const end = run.ended ? Date.parse(run.ended) : clock;
      return [
        parts.heading(
          [link(to.runs(stack), stack), " / Run ", h("code", id)],
          h("span", { role: "status" }, badge(run.status)),
        ),
        parts.facts(
          ["Started by", run.started_by],
          ["Approved by", run.approved_by],
          ["Started", parts.time(run.started)],
          [run.ended ? "Took" : "Running for", end && duration(end - start)],
          [
            "Changes",
            run.plan
              ? link(to.plan(stack, run.plan), `${run.changes}, of plan ${run.plan}`)
              : String(run.changes),
          ],
          ["Report", run.report && !context.me.local && link(`/v1${route}/report`, "Markdown")],
        ),
        h("div", verdict(context), run.report?.causes.map(parts.diagnostic)),
        h("div", run.report?.warnings.map(parts.diagnostic), commands(run.report?.commands)),
        h("div", items("Left standing", run.report?.left), items("Still owed", run.report?.owed)),
        h(
          "div",
          timeline.work.length > 0 && [
            h(
              "div.bar",
              h("h2", `Timeline of ${count(timeline.work.length, "step")}`),
              parts.filterBox("steps"),
            ),
            timeline.view(start, clock),
          ],
        ),
        h(
          "div",
          items("Committed", run.report?.committed, committed),
          items("Undone", run.report?.undone, undone),
        ),
      ];
    },
  };
}

function commands(all = []) {
  const card = ({ address, description, result, output, object_removed }) =>
    h(
      "article.card.change",
      h(
        "header",
        h("h3.mono", address),
        h("code", description),
        label(result.replace("_", " "), result === "succeeded" ? "good" : "bad"),
        object_removed && label("its object is gone"),
      ),
      output && h("p.mono.lines", output),
    );
  return (
    all.length > 0 &&
    section(
      "Commands that ran",
      parts.paged("commands", all, (some) => some.map(card)),
    )
  );
}

const committed = ({ action, operation }) =>
  action === "replace" ? "replaced" : verb(operation, { done: true });
const undone = ({ operation }) => verb(operation, { undo: true, done: true });

/** A list of the report. Without `outcome` it is one of unfinished work, and shows what is in the way. */
function items(title, all, outcome) {
  const shown = parts.filtered(all ?? [], (item) => item.address);
  const row = (item) =>
    parts.row(item.address, h("code", item.address), outcome?.(item) ?? item.operation, [
      item.summary,
      !outcome && item.problem && h("div.problem", item.problem.summary),
    ]);
  return (
    shown.length > 0 &&
    section(
      title,
      parts.paged(title, shown, (some) => parts.table(["Resource", "Step", "Detail"], some.map(row))),
    )
  );
}
