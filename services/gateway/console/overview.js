// The first page: what waits for a person, and every stack.

import { h } from "./dom.js";
import {
  badge,
  causes,
  drift,
  empty,
  filterBox,
  filtered,
  heading,
  link,
  notice,
  row,
  table,
  time,
  totals,
} from "./parts.js";
import { to } from "./place.js";
import { awaitsApproval } from "./words.js";

const TROUBLES = {
  paused: ["warn", "is paused, and holds the stack."],
  needs_attention: ["bad", "is stuck in its rollback, and holds the stack."],
  partly_rolled_back: ["bad", "was only partly rolled back."],
  committed_with_owed_work: ["warn", "could not finish its clean-up."],
};

/** One notice for each thing in this stack that waits for a person. */
export function concerns({ name, open_plans, latest_run: run, source }) {
  const open = (href, text) => h("a.button", { href }, text);
  const notices = open_plans
    .filter(awaitsApproval)
    .map((plan) =>
      notice(
        "warn",
        [
          h("strong", `Plan ${plan.id} of ${name} awaits approval. `),
          totals(plan.totals),
          h("p", causes(plan), ", ", time(plan.created)),
        ],
        open(to.plan(name, plan.id), "Review"),
      ),
    );
  const [tone, trouble] = TROUBLES[run?.status] ?? [];
  if (trouble) {
    notices.push(
      notice(
        tone,
        h("strong", `The latest run of ${name} ${trouble}`),
        open(to.run(name, run.id), "Open run"),
      ),
    );
  }
  if (source?.problem) {
    notices.push(
      notice("bad", [
        h("strong", `${name} cannot take the newest commit of its branch.`),
        h("p.lines", source.problem),
      ]),
    );
  }
  return notices;
}

export function source({ source }) {
  if (!source) return null;
  if (source.kind === "pushed")
    return h("span", { title: `By ${source.updated_by}` }, "Pushed ", time(source.updated));
  return h("span", { title: source.url }, `Branch ${source.branch} `, h("code", source.commit?.slice(0, 8)));
}

function stackRow(stack) {
  const { name, latest_run: run } = stack;
  return row(
    name,
    h("a.name", { href: to.stack(name) }, name),
    stack.resources.toLocaleString("en"),
    run
      ? [link(to.run(name, run.id), badge(run.status)), " ", h("span.dim", time(run.started))]
      : h("span.dim", "None yet"),
    run?.started_by,
    drift(stack),
    source(stack) ?? h("span.dim", "Command line"),
  );
}

export const overview = () => ({
  title: "Stacks",
  async load() {},
  view({ stacks }) {
    const rows = filtered(stacks, (stack) => stack.name).map(stackRow);
    return [
      heading("Stacks", filterBox("stacks")),
      h("div", stacks.map(concerns)),
      stacks.length
        ? table(["Stack", "Resources", "Latest run", "Started by", "Drift", "Files"], rows)
        : empty("There is no stack yet. ", h("code", "underpin stack push"), " adds one."),
    ];
  },
});
