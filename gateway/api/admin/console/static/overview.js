import { get } from "./api.js";
import { showCharts } from "./charts.js";
import { $, element, heading, link, meter, pill, show, small, table } from "./dom.js";
import { count, dollars, plural, sum } from "./format.js";

const NOTHING = { requests: 0, failed: 0, credits: 0, cost: 0 };
const own = (totals, name) => (totals && Object.hasOwn(totals, name) ? totals[name] : NOTHING);

export const load = () => get("overview", { days: $("overview-days").value });

export function render({ now, slot_seconds: step, past, clients, client_count: all, teams, upstreams }) {
  show($("totals"), past.problem ? element("div.wide", {}, `No totals: ${past.problem}.`) : tiles(past.days));
  showCharts(past.slots ?? [], now, step);
  show($("teams"), teams.length > 0 && [heading("Teams"), table(["Team", "This month (UTC)", "Requests today"], teams.map((each) => team(each, past)))]);
  show(
    $("clients"),
    heading("Clients", all > clients.length && small(`the busiest ${clients.length} of ${count(all)}`)),
    table(["Client", "Today (UTC)", "Cost today"], clients.map((each) => client(each, past)), "No client has a key."),
  );
  // The reader, the model and upstreams that have since been removed have totals too.
  const others = Object.keys(past.upstreams ?? {}).filter((name) => !upstreams.some((each) => each.name === name));
  const rows = [...upstreams, ...others.map((name) => ({ name }))].map((each) => upstream(each, past));
  show($("upstreams"), heading("Upstreams"), table(["Upstream", "Calls", "Credits", "Cost"], rows));
  const hosts = past.hosts ?? [];
  const host = ({ name, requests }) => [link("requests", { host: name }, name), meter(requests, hosts[0].requests, count(requests), "warn")];
  show($("hosts"), heading("Most refused hosts"), table(["Host", "Requests"], hosts.map(host), "Nothing has been refused."));
}

function tiles(days) {
  const total = (name) => sum(days, name);
  return [
    ["Requests", count(total("requests")), `${count(total("failed"))} failed or refused`],
    ["Results removed", count(total("removed")), `${count(total("delivered"))} delivered`],
    ["Cost", dollars(total("cost")), plural(total("credits"), "credit")],
    ["Credits saved", count(total("credits_saved")), `by ${plural(total("hits"), "cache hit")}`],
  ].map(([name, value, note]) => element("div", {}, element("dt", {}, name), element("dd", {}, value, small(note))));
}

const use = (used, limit, format) => (used === null ? "unknown" : meter(used, limit, `${format(used)} / ${format(limit)}`));

function team({ name, budget, spent, today, per_day: perDay }, past) {
  const money = budget === undefined ? `${dollars(own(past.teams, name).cost)} (no budget)` : use(spent, budget, dollars);
  return [name, money, perDay ? use(today, perDay, count) : "no limit"];
}

function client(each, past) {
  const about = [each.team && `team ${each.team}`, `policy ${each.policy}`, each.expires && `expires ${each.expires}`];
  return [
    [link("requests", { client: each.name }, each.name), small(about.filter(Boolean).join(", "))],
    [
      each.per_day ? use(each.today, each.per_day, count) : `${count(each.today)} (no limit)`,
      each.per_minute && small(`${count(each.this_minute)} / ${count(each.per_minute)} a minute here`),
    ],
    dollars(own(past.clients, each.name).cost),
  ];
}

function upstream({ name, provider, benched }, past) {
  const totals = own(past.upstreams, name);
  const state = benched ? pill("bad", "benched") : provider && pill("good.live", "in service");
  return [
    [name, " ", state, small(benched || provider)],
    [count(totals.requests), totals.failed > 0 && small(`${count(totals.failed)} failed`)],
    count(totals.credits),
    dollars(totals.cost),
  ];
}
