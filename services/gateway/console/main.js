// Logs in, keeps the present page's data fresh, and draws it.
//
// A page is `{title, load(context), view(context), isLive?()}`. `load` fetches, and `view` makes
// elements from what was last fetched.

import { Failure, call, get, openSession } from "./api.js";
import { h, patch } from "./dom.js";
import { concerns, overview } from "./overview.js";
import { empty, failure } from "./parts.js";
import { here, to } from "./place.js";
import { plan } from "./plan.js";
import { run } from "./run.js";
import { focusHeading, loginForm, shell } from "./shell.js";
import { plans, resources, runs } from "./stack.js";

const POLL_MILLIS = 2000;
const LIVE_POLL_MILLIS = 500;
const HIDDEN_POLL_MILLIS = 15_000;
const FRAME_MILLIS = 200;

let me = null;
let stacks = [];
let lostSince = null;
let loginProblem = null;
/** One stay on one page. An answer that arrives after it has ended changes only its own visit. */
let visit = null;

function pageAt({ stack, section, id }) {
  if (!stack) return overview();
  if (id) return { plans: plan, runs: run }[section](stack, id);
  return ({ plans, runs }[section] ?? resources)(stack);
}

function context() {
  return {
    me,
    stacks,
    stack: stacks.find(({ name }) => name === visit.place.stack),
    mayApprove: me.roles.includes("approve") || me.roles.includes("admin"),
    isLost: Boolean(lostSince || visit.problem),
    button,
  };
}

/** A button that asks the gateway for something, after a question if there is one. */
function button(text, action, { question, primary } = {}) {
  const mine = visit;
  const onclick = async () => {
    if (mine.isActing || (question && !confirm(question))) return;
    Object.assign(mine, { isActing: true, refusal: null });
    draw();
    await action().catch((refusal) => (mine.refusal = refusal));
    Object.assign(mine, { isActing: false, listed: 0 });
    draw();
    mine.wake();
  };
  return h(
    primary ? "button.primary" : "button",
    { onclick, "aria-disabled": String(mine.isActing), "data-key": text },
    text,
  );
}

function content() {
  const { page, place, isLoaded, problem, refusal } = visit;
  const isShown = isLoaded && (!place.stack || context().stack);
  const body = isShown
    ? page.view(context())
    : !problem && empty(isLoaded ? "There is no such stack." : "Loading…");
  return h(
    "main",
    { "data-key": place.page },
    h(
      "div",
      [refusal, problem].map((each) => each && failure(each)),
    ),
    body,
  );
}

function draw() {
  if (me && !visit) return;
  const waiting = me ? stacks.flatMap(concerns).length : 0;
  document.title = `${waiting ? `(${waiting}) ` : ""}${me ? `${visit.page.title} · ` : ""}Underpin`;
  const wanted = me ? shell({ me, stacks, lostSince, logOut }, content()) : loginForm(logIn, loginProblem);
  wanted.dataset.key = me ? "shell" : "login";
  patch(document.body.firstElementChild, wanted);
}

async function refresh(mine) {
  try {
    if (Date.now() - mine.listed >= POLL_MILLIS) {
      mine.listed = Date.now();
      ({ stacks } = await get("/stacks"));
    }
    if (mine !== visit) return;
    await mine.page.load(context());
    Object.assign(mine, { isLoaded: true, problem: null });
    lostSince = null;
  } catch (problem) {
    if (mine !== visit) return;
    mine.listed = 0;
    if (problem.status === 401) return leave(new Failure(401, { message: "your session has ended" }));
    lostSince = problem.isSilence ? (lostSince ?? new Date()) : null;
    mine.problem = problem.isSilence ? null : problem;
  }
}

const isLive = ({ isLoaded, problem, page }) => isLoaded && !problem && !lostSince && page.isLive?.();

async function arrive() {
  const place = here();
  if (place.page === visit?.place.page) return draw();
  const mine = { place, page: pageAt(place), listed: 0, isActing: false, wake() {} };
  visit = mine;
  draw();
  while (mine === visit) {
    const wasLoaded = mine.isLoaded;
    await refresh(mine);
    if (mine !== visit) return;
    draw();
    if (!wasLoaded && document.activeElement === document.body) focusHeading();
    await new Promise((resolve) => {
      mine.wake = resolve;
      setTimeout(
        resolve,
        document.hidden ? HIDDEN_POLL_MILLIS : isLive(mine) ? LIVE_POLL_MILLIS : POLL_MILLIS,
      );
    });
  }
}

function leave(problem) {
  [me, stacks, visit, lostSince, loginProblem] = [null, [], null, null, problem];
  draw();
  document.querySelector("input").select();
}

async function logIn(token) {
  try {
    me = await openSession(token.trim());
    if (me.local && !here().stack) {
      ({ stacks } = await get("/stacks"));
      history.replaceState(null, "", to.stack(stacks[0].name));
    }
    arrive();
  } catch (problem) {
    leave(problem);
  }
}

async function logOut() {
  try {
    await call("DELETE", "/session");
    leave(null);
  } catch (refusal) {
    if (visit) visit.refusal = refusal;
    draw();
  }
}

async function start() {
  visit = null;
  const token = location.hash.match(/^#login=(.+)/)?.[1];
  if (token) {
    history.replaceState(null, "", "#/");
    await logIn(token);
  }
  try {
    me ??= await get("/me");
    arrive();
  } catch (problem) {
    leave(problem.status === 401 ? loginProblem : problem);
  }
}

addEventListener("hashchange", () => (me && !location.hash.startsWith("#login=") ? arrive() : start()));
addEventListener("optionchange", draw);
document.addEventListener("visibilitychange", () => visit?.wake());
addEventListener("keydown", (event) => {
  const filter = document.querySelector(".filter");
  if (event.key === "/" && filter && event.target !== filter) {
    event.preventDefault();
    filter.focus();
  }
});
// Bars grow between two pieces of news.
setInterval(() => visit && isLive(visit) && !document.hidden && draw(), FRAME_MILLIS);
start();
