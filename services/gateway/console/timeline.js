// A run's events, folded into attempts and drawn as bars over time.

import { h } from "./dom.js";
import { filtered, paged } from "./parts.js";
import { duration, verb } from "./words.js";

const ENDINGS = { step_done: "done", step_will_retry: "retried", step_failed: "failed" };
const MARKS = { rolling_back: "Rollback", committed: "Commit", picked_up: "Picked up" };
const TICKS_MAX = 6;
const TICK_SECONDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];
// So that the briefest attempt can still be seen.
const BAR_PERCENT_MIN = 0.6;

export class Timeline {
  cursor = 0;
  /** Each has an address, an operation, and its attempts in order. */
  steps = [];
  marks = [];
  latest = 0;

  takeIn({ cursor, steps, events }) {
    if (this.cursor === 0) this.steps = (steps ?? []).map((step) => ({ ...step, attempts: [] }));
    this.cursor = cursor;
    for (const event of events) this.#follow(event, Date.parse(event.time));
  }

  #follow({ kind, step, undo, text }, time) {
    this.latest = Math.max(this.latest, time);
    if (kind in MARKS) {
      this.marks.push({ kind, time });
      if (kind === "picked_up") this.steps.forEach(({ attempts }) => abandon(attempts, time));
      return;
    }
    const attempts = this.steps[step]?.attempts ?? [];
    if (kind === "step_started" || !isRunning(attempts.at(-1))) {
      abandon(attempts, time);
      attempts.push({ undo, start: time, state: "running" });
    }
    if (kind in ENDINGS) Object.assign(attempts.at(-1), { end: time, state: ENDINGS[kind], text });
  }

  /** Barriers are not work. */
  get work() {
    return this.steps.filter((step) => step.operation !== "barrier");
  }

  /** How far the run is in its present direction. */
  progress() {
    const undo = this.marks.some((mark) => mark.kind === "rolling_back");
    const due = this.work.filter(({ attempts }) => !undo || attempts.length);
    const done = due.filter(
      ({ attempts }) => attempts.at(-1)?.state === "done" && attempts.at(-1).undo === undo,
    );
    return `${done.length} of ${due.length} ${undo ? "undone" : "done"}`;
  }

  /** `now` is left out for a run that is at rest. */
  view(start, now) {
    const end = Math.max(now ?? 0, this.latest, start + 1);
    const percent = (time) => (100 * (time - start)) / (end - start);
    const at = (time) => `${percent(time).toFixed(2)}%`;
    const ticks = tickTimes(start, end);
    const rule = (kind, time) => h(`line.${kind}`, { x1: at(time), x2: at(time), y1: 0, y2: "100%" });
    const rules = () => this.marks.map((mark) => rule(mark.kind, mark.time));
    const bar = (step, attempt) => {
      const width = Math.max(BAR_PERCENT_MIN, percent(attempt.end ?? end) - percent(attempt.start));
      const x = Math.min(percent(attempt.start), 100 - width);
      const shape = { x: `${x.toFixed(2)}%`, width: `${width.toFixed(2)}%`, y: "50%", height: 12, rx: 3 };
      const story = [outcome(step, attempt), duration((attempt.end ?? end) - attempt.start), attempt.text];
      return h(`rect.${tone(attempt)}`, shape, h("title", story.filter(Boolean).join(", ")));
    };
    const row = (step) => {
      const last = step.attempts.at(-1);
      const problem = step.attempts.findLast(
        (each) => each.state === "failed" || (each === last && each.state === "retried"),
      );
      return h(
        "li.step",
        h("div", h("code", step.address), problem?.text && h("div.problem", problem.text)),
        h(
          "svg",
          { "aria-hidden": "true" },
          ticks.map((time) => rule("tick", time)),
          rules(),
          step.attempts.map((each) => bar(step, each)),
        ),
        last
          ? h(`span.outcome.${tone(last)}`, { title: last.text }, outcome(step, last))
          : h("span.dim", now ? "waiting" : "not started"),
      );
    };
    const scale = ticks.map((time) =>
      h("text", { x: at(time), y: "65%", dx: 4 }, time === start ? "0" : duration(time - start)),
    );
    const axis = h(
      "div.step.axis",
      h("span", this.progress()),
      h("svg", { "aria-hidden": "true" }, scale, rules()),
      h("span"),
    );
    const steps = inOrder(filtered(this.work, (step) => step.address));
    return [
      paged("page", steps, (some) => h("div.card.timeline", axis, h("ol", some.map(row)))),
      this.#legend(),
    ];
  }

  #legend() {
    const keys = [
      ["good", "Step"],
      ["undo", "Undo"],
      ["busy", "Running"],
      ["warn", "Tried again"],
      ["bad", "Failed"],
    ];
    const marks = Object.entries(MARKS).filter(([kind]) => this.marks.some((mark) => mark.kind === kind));
    return h(
      "p.legend",
      keys.map(([tone, name]) => h("span", h(`i.${tone}`), name)),
      marks.map(([kind, name]) => h("span", h(`i.mark.${kind}`), name)),
    );
  }
}

const isRunning = (attempt) => attempt?.state === "running";

/** An attempt whose worker or planner died never reports its end. */
function abandon(attempts, time) {
  if (isRunning(attempts.at(-1))) Object.assign(attempts.at(-1), { end: time, state: "retried" });
}

/** By their start, except that a run too long for a screen puts failed and running steps first. */
function inOrder(steps) {
  const has = (step, state) => step.attempts.some((attempt) => attempt.state === state);
  const urgency = (step) => (steps.length > 30 ? 2 * has(step, "failed") + has(step, "running") : 0);
  const start = (step) => step.attempts[0]?.start ?? Number.MAX_SAFE_INTEGER;
  return steps.sort((one, other) => urgency(other) - urgency(one) || start(one) - start(other));
}

function tone({ state, undo }) {
  return { running: "busy", retried: "warn", failed: "bad" }[state] ?? (undo ? "undo" : "good");
}

function outcome({ operation }, { state, undo }) {
  const word = verb(operation, { undo, done: state === "done" });
  return { retried: `${word} again`, failed: `failed ${word}` }[state] ?? word;
}

function tickTimes(start, end) {
  const least = (end - start) / TICKS_MAX / 1000;
  const gap = 1000 * (TICK_SECONDS.find((seconds) => seconds >= least) ?? 3600 * Math.ceil(least / 3600));
  // None so near the edge that its number would be cut off.
  return Array.from({ length: Math.ceil((0.9 * (end - start)) / gap) }, (_, index) => start + index * gap);
}
