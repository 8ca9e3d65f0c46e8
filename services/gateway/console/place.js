// Where the console is. All of it is in the URL's fragment, so a link or a reload leads back here.

import { path } from "./api.js";

/** The address of each page. Without its `#`, that of a stack, plan or run is also its API route. */
export const to = {
  stack: (stack) => path`#/stacks/${stack}`,
  plans: (stack) => path`#/stacks/${stack}/plans`,
  plan: (stack, id) => path`#/stacks/${stack}/plans/${id}`,
  runs: (stack) => path`#/stacks/${stack}/runs`,
  run: (stack, id) => path`#/stacks/${stack}/runs/${id}`,
};

const PAGE = /^#\/stacks\/(\w[\w.@-]*)(?:\/(plans|runs)(?:\/([\w-]+))?)?$/;

export function here() {
  const [page, query] = location.hash.split("?");
  // A link spells the `@` before a workspace as an escape.
  const [, stack, section, id] = page.replace("%40", "@").match(PAGE) ?? [];
  return { page, stack, section, id, options: new URLSearchParams(query) };
}

/** Changes the filter, or what is unfolded, without a new entry in the browser's history. */
export function setOption(name, value) {
  const { page, options } = here();
  if (value) options.set(name, value);
  else options.delete(name);
  history.replaceState(null, "", (page || "#/") + (options.size ? `?${options}` : ""));
  dispatchEvent(new Event("optionchange"));
}
