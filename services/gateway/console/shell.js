// What surrounds every page: the list of stacks, who is logged in, and the login form.

import { h } from "./dom.js";
import { failure, label } from "./parts.js";
import { here, to } from "./place.js";
import { STATUSES, awaitsApproval } from "./words.js";

const brand = () => [h("img", { src: "/console/icon.svg", alt: "" }), "Underpin"];

function stackLink({ name, latest_run: run, open_plans, drift }) {
  const [status, tone] = STATUSES[run?.status] ?? ["No run yet", "plain"];
  return h(
    "a",
    { href: to.stack(name), "aria-current": name === here().stack && "true", "data-key": name },
    h(`span.dot.${tone}`, { title: status }),
    h("span.grows", name),
    open_plans.some(awaitsApproval)
      ? label("approve", "warn")
      : drift?.changes > 0 && label("drift", "drift"),
  );
}

export const focusHeading = () => document.querySelector("h1")?.focus({ preventScroll: true });

export function shell({ me, stacks, lostSince, logOut }, content) {
  const lost =
    lostSince &&
    `The gateway has not answered since ${lostSince.toLocaleTimeString()}. What you see may be out of date. Trying again…`;
  return h(
    "div.shell",
    h(
      "aside",
      h("button.skip", { onclick: focusHeading }, "Skip to the page"),
      h("a.brand", { href: "#/" }, brand()),
      h("nav", { "aria-label": "Stacks" }, stacks.map(stackLink)),
      h(
        "footer",
        h(`span.dot.${lost ? "bad" : "good"}`, { title: lost ? "Not connected" : "Connected" }),
        h("span.grows", me.name, h("div.dim", me.local ? "local state" : me.roles.join(", "))),
        h("button", { onclick: logOut }, "Log out"),
      ),
    ),
    h("div.page", h("div.lost", { role: "alert" }, lost), content),
  );
}

export function loginForm(logIn, problem) {
  const onsubmit = (event) => {
    event.preventDefault();
    logIn(event.target.token.value);
  };
  return h(
    "main.login",
    h(
      "form.card",
      { onsubmit },
      h("h1.brand", brand()),
      h("label", { for: "token" }, "Token"),
      h("input", {
        id: "token",
        name: "token",
        type: "password",
        required: true,
        autocomplete: "current-password",
      }),
      h("button.primary", "Log in"),
      h(
        "p.dim",
        "An admin makes one with ",
        h("code", "underpin token create"),
        ". The link of ",
        h("code", "underpin ui"),
        " works once: start it again for another.",
      ),
      h("div", problem && failure(problem)),
    ),
  );
}
