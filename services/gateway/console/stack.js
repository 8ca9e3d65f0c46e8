// A stack's pages: its resources, its runs and its plans.

import { call, get, path } from "./api.js";
import { h } from "./dom.js";
import { concerns, source } from "./overview.js";
import * as parts from "./parts.js";
import { badge, empty, filtered, label, link, paged, row, section, table, time } from "./parts.js";
import { here, setOption, to } from "./place.js";
import { count, duration, isBusy, memory } from "./words.js";

// State also changes outside runs, as with `state rm`.
const RESOURCES_FRESH_MILLIS = 30_000;

function frame({ stack, me, button, mayApprove }, tab, content) {
  const { name, latest_run: run } = stack;
  const next = stack.open_plans.findLast(isBusy);
  const planNow = async () => {
    const { plan } = await call("POST", path`/stacks/${name}/plans`);
    location.hash = to.plan(name, plan);
  };
  const tabs = [
    ["Resources", to.stack],
    ["Runs", to.runs],
    ["Plans", to.plans],
  ].map(([title, address]) =>
    h("a", { href: address(name), "aria-current": title === tab && "page" }, title),
  );
  return [
    parts.heading(
      name,
      h("div.actions", mayApprove && (stack.source || me.local) && button("Plan now", planNow)),
    ),
    parts.facts(
      [
        "Latest run",
        run && [link(to.run(name, run.id), badge(run.status)), " ", h("span.dim", time(run.started))],
      ],
      ["Drift", !me.local && parts.drift(stack)],
      ["Files", source(stack)],
      ["Triggers", stack.triggers.length > 0 && h("span.labels", stack.triggers.map(trigger))],
      ["Set by events", parts.variables(stack.variables)],
      ["Next", next && link(to.plan(name, next.id), badge(next.status))],
    ),
    h("div", concerns(stack)),
    h("div.tabs", h("nav", { "aria-label": "Stack" }, tabs), parts.filterBox(tab.toLowerCase())),
    h("div", content),
  ];
}

const trigger = ({ name, source, policy }) =>
  h("span.label.plain", { title: `Source: ${source}. Policy: ${policy}.` }, name);

export function resources(name) {
  let state, loadedFor;
  return {
    title: name,
    async load({ stack }) {
      const period = Math.floor(Date.now() / RESOURCES_FRESH_MILLIS);
      const version = JSON.stringify([stack?.latest_run, stack?.resources, period]);
      if (version !== loadedFor) state = await get(path`/stacks/${name}/resources`);
      loadedFor = version;
    },
    view: (context) => frame(context, "Resources", inventory(state, new Set(context.stack.drift?.addresses))),
  };
}

const lines = (items) => items.map((item) => h("div.mono.whole", item));
const description = (resource) => h("div.description", resource.description);
const size = ({ cpus, memory_mb }) =>
  h("span.whole", [cpus && count(cpus, "CPU"), memory_mb && memory(memory_mb)].filter(Boolean).join(", "));

/** For each kind of resource: its table's title, and the columns after the first. */
const KINDS = {
  vm: [
    "Virtual machines",
    {
      Addresses: (vm) => lines(vm.addresses),
      Place: (vm) => h("span.whole", vm.place),
      Size: size,
      Description: description,
    },
  ],
  address: ["Addresses", { Address: (lease) => lines(lease.addresses), Description: description }],
  other: ["Other resources", { Type: (other) => h("code", other.type) }],
};

function inventory({ resources, outputs }, drifted) {
  if (!resources.length && !Object.keys(outputs).length) return empty("This stack holds nothing.");
  const textOf = (each) => [each.address, each.name, each.place, each.description, each.addresses].join(" ");
  const shown = filtered(resources, textOf);
  const tables = Object.entries(KINDS).map(([kind, [title, columns]]) => {
    const ofKind = shown.filter((resource) => resource.kind === kind);
    const rows = (some) => some.map((each) => resourceRows(each, Object.values(columns), drifted));
    const show = (some) => table(["Resource", ...Object.keys(columns)], rows(some));
    return ofKind.length > 0 && section(`${title} (${ofKind.length})`, paged(kind, ofKind, show));
  });
  const shownOutputs = filtered(Object.entries(outputs), (output) => output.join(" "));
  tables.push(shownOutputs.length > 0 && section("Outputs", h("div.card", values(shownOutputs))));
  return tables.some(Boolean) ? tables : empty("Nothing matches the filter.");
}

function resourceRows(resource, columns, drifted) {
  const { address, name, kind, deposed, owed } = resource;
  const key = deposed ? `${address} (old)` : address;
  const isOpen = here().options.get("open") === key;
  const isNamed = kind === "vm" && name;
  const toggle = { "aria-expanded": String(isOpen), onclick: () => setOption("open", isOpen ? "" : key) };
  const first = [
    h("button.unfold", toggle, isNamed ? h("span.name", name) : h("code", address)),
    resource.power === "off" && label("off"),
    drifted.has(address) && label("drift", "drift"),
    deposed ? label("awaits deletion", "warn") : owed && label(`owed: ${owed}`, "warn"),
    isNamed && h("div.mono.dim.under", address),
  ];
  return [
    row(key, first, ...columns.map((column) => column(resource))),
    isOpen &&
      h("tr.unfolded", h("td", { colspan: columns.length + 1 }, values(Object.entries(resource.attributes)))),
  ];
}

const values = (pairs) =>
  h(
    "dl.values",
    pairs.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** A page that lists a stack's runs or plans. */
function listing(name, tab, columns, cells) {
  const what = tab.toLowerCase();
  let items;
  return {
    title: `${tab} of ${name}`,
    async load() {
      items = (await get(path`/stacks/${name}/${what}`))[what];
    },
    view(context) {
      const shown = filtered(items, (item) => Object.values(item).join(" ").replaceAll("_", " "));
      const show = (some) =>
        table(
          columns,
          some.map((item) => row(item.id, ...cells(item))),
        );
      return frame(
        context,
        tab,
        items.length ? paged("page", shown, show) : empty(`There are no ${what} yet.`),
      );
    },
  };
}

export const runs = (name) =>
  listing(
    name,
    "Runs",
    ["Run", "Status", "Changes", "Started", "Took", "Started by", "Approved by"],
    (run) => [
      link(to.run(name, run.id), h("code.whole", run.id)),
      badge(run.status),
      [run.changes, " ", run.destroy && label("destroy", "bad")],
      time(run.started),
      run.ended && !isBusy(run) && h("span.whole", duration(Date.parse(run.ended) - Date.parse(run.started))),
      run.started_by,
      run.approved_by,
    ],
  );

export const plans = (name) =>
  listing(name, "Plans", ["Plan", "Status", "Changes", "Made", "Cause", "Decided by"], (plan) => [
    link(to.plan(name, plan.id), h("span.whole", `Plan ${plan.id}`)),
    plan.run ? link(to.run(name, plan.run), parts.planBadge(plan)) : parts.planBadge(plan),
    parts.totals(plan.totals),
    time(plan.created),
    parts.causes(plan),
    plan.decided_by,
  ]);
