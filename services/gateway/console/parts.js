// Pieces that several pages show.

import { h } from "./dom.js";
import { here, setOption, to } from "./place.js";
import { STATUSES, ago, count, sentence } from "./words.js";

const PAGE_ROWS = 100;

export const label = (text, tone = "plain") => h(`span.label.${tone}`, text);

export function badge(status) {
  const [name, tone] = STATUSES[status] ?? [status, "plain"];
  return h(`span.badge.${tone}`, name);
}

export const time = (instant) =>
  h("time", { datetime: instant, title: new Date(instant).toLocaleString() }, ago(instant));

export const link = (href, ...content) => h("a", { href }, content);

export const empty = (...content) => h("p.empty", content);

export const heading = (title, ...beside) => h("header.heading", h("h1", { tabindex: -1 }, title), beside);

export const section = (title, ...content) => h("section", { "data-key": title }, h("h2", title), content);

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function table(columns, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      columns.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  return h("div.card.scrolls", h("table", head, h("tbody", rows)));
}

export const row = (key, ...cells) =>
  h(
    "tr",
    { "data-key": key },
    cells.map((cell) => h("td", cell)),
  );

export const notice = (tone, content, ...actions) =>
  h(`div.notice.${tone}`, h("div", content), h("div.actions", actions));

export function diagnostic({ severity, summary, detail, hint, address, file, line }) {
  const where = [address, file && `${file}:${line}`].filter(Boolean).join(", ");
  return notice({ error: "bad", warning: "warn" }[severity] ?? "plain", [
    h("strong", sentence(summary)),
    where && h("p.mono", where),
    detail && h("p.lines", detail),
    hint && h("p", sentence(hint)),
  ]);
}

export function failure({ message, hint, diagnostics = [] }) {
  const all = diagnostics.length ? diagnostics : [{ severity: "error", summary: message, hint }];
  return h("div", { role: "alert" }, all.map(diagnostic));
}

/** A plan whose run has ended shows how. */
export function planBadge({ status, purpose, outcome }) {
  return purpose === "drift_check" && status === "planned"
    ? h("span.badge.drift", "Drift")
    : badge(outcome ?? status);
}

export const causes = ({ causes, events }) =>
  causes.join(", ") + (events > 1 ? ` (${count(events, "event")})` : "");

export function variables(values) {
  const all = Object.entries(values).map(([name, value]) => h("code.variable", `${name} = ${value}`));
  return all.length > 0 && h("span.labels", all);
}

export function totals({ create, update, replace, delete: destroy, moved, imported, forgotten }) {
  const parts = [
    [create, "to add", "good"],
    [update, "to change", "warn"],
    [replace, "to replace", "bad"],
    [destroy, "to destroy", "bad"],
    [moved, "to move", "plain"],
    [imported, "to import", "warn"],
    [forgotten, "to forget", "warn"],
  ];
  return h(
    "span.labels",
    parts.map(([number, what, tone]) => number > 0 && label(`${number} ${what}`, tone)),
  );
}

export function drift({ name, drift }) {
  if (!drift) return h("span.dim", "Not checked");
  const text = drift.failed
    ? label("Check failed", "bad")
    : drift.changes
      ? label(`${count(drift.changes, "resource")} drifted`, "drift")
      : "None";
  return [link(to.plan(name, drift.plan), text), " ", h("span.dim", "checked ", time(drift.checked))];
}

export function filterBox(what) {
  return h("input.filter", {
    type: "search",
    placeholder: `Filter ${what}  ( / )`,
    "aria-label": `Filter ${what}`,
    value: here().options.get("filter") ?? "",
    oninput: (event) => setOption("filter", event.target.value),
  });
}

/** The items in whose text every word of the filter occurs. */
export function filtered(items, textOf) {
  const words = (here().options.get("filter") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return items.filter((item) => words.every((word) => textOf(item).toLowerCase().includes(word)));
}

/** Shows one page of a long list, so that drawing stays quick. `name` is its option in the URL. */
export function paged(name, items, show) {
  const pages = Math.ceil(items.length / PAGE_ROWS);
  if (pages <= 1) return show(items);
  const page = Math.min(Math.max(parseInt(here().options.get(name)) || 1, 1), pages);
  const [start, end] = [(page - 1) * PAGE_ROWS, Math.min(page * PAGE_ROWS, items.length)];
  const turn = (text, next) =>
    h("button", { disabled: next < 1 || next > pages, onclick: () => setOption(name, next) }, text);
  const pager = h(
    "p.pager",
    `${start + 1} to ${end} of ${items.length}`,
    turn("Previous", page - 1),
    turn("Next", page + 1),
  );
  return [pager, show(items.slice(start, end))];
}
