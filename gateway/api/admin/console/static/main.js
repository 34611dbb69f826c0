// Which page is open, keeping it fresh, and saying so when it is not.

import { get, Refused } from "./api.js";
import { $, element, pill, show } from "./dom.js";
import { moment } from "./format.js";
import * as overview from "./overview.js";
import * as policy from "./policy.js";
import * as request from "./request.js";
import * as requests from "./requests.js";

const REFRESH_MS = 2000;
const PAGES = { overview, requests, request, policy };

let paused = false;
let trouble = "";
let freshAt, timer;
let round = 0;

function place() {
  const [name, query] = location.hash.slice(1).split("?");
  return [Object.hasOwn(PAGES, name) ? name : "overview", Object.fromEntries(new URLSearchParams(query))];
}

function showAge() {
  const why = trouble || (paused ? "Paused." : "");
  const text = why && `${why}${freshAt ? ` These figures are old, from ${moment(freshAt)}.` : ""}`;
  // Screen readers announce every change to a live region, even to the same words.
  if ($("old").textContent !== text) $("old").textContent = text;
  $("old").hidden = !why;
  document.body.classList.toggle("old", Boolean(why));
}

function showStatus({ version, faults, restart_needed: restart, redis, history_fault: history }) {
  show(
    $("state"),
    pill(faults.length ? "bad" : "good.live", `Config ${version}${faults.length ? " is stale" : ""}`),
    redis !== "off" && pill(redis === "ok" ? "good.live" : "bad", `Redis ${redis}`),
  );
  const problem = (title, lines) => lines.length > 0 && [element("strong", {}, title), lines.map((line) => element("p", {}, line))];
  const problems = [
    problem("Not all of the last edit is in force.", [...faults, ...restart.map((key) => `${key} needs a restart`)]),
    problem("The history is not being written. Searches go on.", history ? [history] : []),
  ];
  show($("problems"), problems);
  $("problems").hidden = !problems.some(Boolean);
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const [name, query] = place();
  try {
    const [status, content] = await Promise.all([get("status"), PAGES[name].load(query).catch(ownFailure)]);
    if (mine !== round) return;
    showStatus(status);
    PAGES[name].render(content, status, query);
    [trouble, freshAt] = ["", status.now * 1000];
  } catch (error) {
    if (mine !== round) return;
    trouble = error.status === 401 ? "The admin key has changed. Reload to give the new one." : "The gateway is not answering.";
  }
  showAge();
  timer = setTimeout(tick, REFRESH_MS);
}

/** A page shows its own failure, such as a bad filter or a history that is away. */
function ownFailure(error) {
  if (error instanceof Refused && error.status !== 401) return { problem: error.message };
  throw error;
}

function tick() {
  clearTimeout(timer);
  if (paused || document.hidden) timer = setTimeout(tick, REFRESH_MS);
  else refresh();
}

function open() {
  const [name, query] = place();
  getSelection().removeAllRanges();
  for (const page of Object.keys(PAGES)) $(page).hidden = page !== name;
  for (const each of document.querySelectorAll("nav a")) each.ariaCurrent = each.hash.startsWith(`#${name}`) ? "page" : null;
  PAGES[name].open?.(query);
  refresh();
}

$("pause").addEventListener("click", () => {
  paused = !paused;
  $("pause").textContent = paused ? "Resume" : "Pause";
  if (paused) showAge();
  else refresh();
});
for (const id of ["overview-days", "policy-days"]) $(id).addEventListener("change", refresh);
document.addEventListener("visibilitychange", tick);
addEventListener("hashchange", open);
open();
