// Trying a URL or a draft, and what report mode has flagged.

import { get, stream } from "./api.js";
import { $, element, fillSelect, link, pill, show, small, table } from "./dom.js";
import { count, plural, sum } from "./format.js";

const CHANGES = { newly_refused: "Newly refused", newly_allowed: "Newly allowed", undecided: "Undecided" };
const SHOWN = 50;

let version;
let asked = 0;

export const load = () => get("reported", { days: $("policy-days").value });

export function render({ days, hosts, clients, problem }, status) {
  const options = (names) => names.map((name) => [name, name]);
  fillSelect($("try").elements.policy, options(status.policies), status.default_policy);
  fillSelect($("try").elements.endpoint, options(status.endpoints), "search");
  fillSelect($("replay").elements.policy, [["", "every policy"], ...options(status.policies)], "");
  if (version !== (version = status.version)) explain();
  if (problem) return show($("reported"), `No totals: ${problem}.`);

  const total = sum(days, "would_remove");
  const rows = (totals, kind) =>
    totals.map(({ name, would_remove: n }) => [name ? link("requests", { [kind]: name, outcome: "reported" }, name) : "no host", count(n)]);
  show(
    $("reported"),
    element("p.figure", {}, `${count(total)} of ${plural(sum(days, "delivered"), "delivered row")}`),
    total > 0
      ? element("div.pair", {}, table(["Host", "Rows"], rows(hosts, "host")), table(["Client", "Rows"], rows(clients, "client")))
      : small('A policy with mode = "report" flags rows here, and removes none.'),
  );
}

async function explain() {
  const mine = ++asked;
  let verdict = [];
  try {
    if ($("try").elements.url.value.trim()) {
      const { verdict: word, reason, url } = await get("explain", new FormData($("try")));
      verdict = [pill({ allowed: "good", reported: "warn", refused: "bad" }[word], word), ` ${reason} `, small(url)];
    }
  } catch (error) {
    verdict = failure(error.message);
  }
  if (mine === asked) $("verdict").replaceChildren(...verdict);
}

const failure = (message) => [pill("bad", "error"), element("p.code", {}, message)];

function report(found) {
  const changes = (kind, name) => {
    const rows = found[`by_${kind}`];
    const row = (each) => [link("requests", { [kind]: each.name }, each.name), ...Object.keys(CHANGES).map((key) => count(each[key]))];
    return element("div", {}, table([name, ...Object.values(CHANGES)], rows.slice(0, SHOWN).map(row)), rows.length > SHOWN && small(`The first ${SHOWN}.`));
  };
  const totals = Object.entries(CHANGES).map(([key, name]) => `${count(found[key])} ${name.toLowerCase()}`);
  return [
    element("p.figure", {}, totals.join(", ")),
    small(`Of ${plural(found.rows, "row")} in ${plural(found.requests, "request")}. An undecided row hangs on something that was not stored, such as its path.`),
    element("div.pair", {}, changes("host", "Host"), changes("client", "Client")),
  ];
}

async function replay() {
  const { draft, policy, since } = $("replay").elements;
  const button = $("replay").querySelector("button");
  const bar = element("progress.good.long", { max: 100, "aria-label": "Replaying" });
  let result = failure("The replay broke off.");
  button.disabled = true;
  $("replayed").replaceChildren(bar);
  try {
    for await (const line of stream("replay", { policy: policy.value, since: since.value }, draft.value)) {
      if ("progress" in line) bar.value = line.progress;
      else result = line.report ? report(line.report) : failure(line.error);
    }
  } catch (error) {
    result = failure(error.message);
  }
  $("replayed").replaceChildren(...result);
  button.disabled = false;
}

for (const [form, action] of [["try", explain], ["replay", replay]]) {
  $(form).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
$("try").addEventListener("input", explain);
