// All that the page knows, and the polling that keeps it fresh. The views only read it.
import {read} from "./api.js";
import {longestWait} from "./format.js";
import {Rows} from "./rows.js";
import {ruleKey, selectorOf} from "./settings.js";

export const SPAN_MS = 120_000, CHARTED = 5;
const POLL_MS = 1000, STALE_MS = 3000, MATCH_MS = 10_000;
const PRODUCER_ROWS = 25, RULE_ROWS = 50, MOST_LISTED = 1000;

let serial = 0;
const newList = query => ({id: ++serial, query, rows: new Rows(PRODUCER_ROWS), producers: new Map(), loaded: false});
const newRuleList = search => ({id: ++serial, search, rows: new Rows(RULE_ROWS), entries: new Map()});

export const state = {
  tab: "producers",
  status: null,
  largest: null, // the producer with the largest backlog
  lastWhole: null, // {backlog, at}, from when every partition last had figures
  answeredAt: 0,
  clockOffset: 0, // the relay's clock less the browser's
  failure: "", // why the last poll failed
  trail: [], // the charts' points for the whole relay: {at, backlog, wait}
  list: newList({byTenant: false, tenant: undefined, search: "", order: "ORDER_UNSPECIFIED", earlier: []}),
  rules: new Map(), // by ruleKey, in their order of precedence
  ruleList: newRuleList(""),
  matches: new Map(), // by ruleKey
  notice: null, // the outcome of the last change: {text, warning, failed, undo}
  editor: null,
  history: {query: {name: "", at: "", minutes: 60}}, // with the answer and its name, or a failure
};

const trails = new Map();
const trailKey = (query, name) => `${query.byTenant ? "tenant" : "producer"}/${name}`;
export const trailOf = (query, name) => trails.get(trailKey(query, name)) ?? [];

export const isStale = () => Boolean(state.failure) || Date.now() - state.answeredAt > STALE_MS;
export const ageSeconds = () => (Date.now() - state.answeredAt) / 1000 + (state.status?.ageSeconds ?? 0);
export const relayNow = () => Date.now() + state.clockOffset;
export const secondsLeft = rule => Math.max(Math.ceil((Date.parse(rule.expiresAt) - relayNow()) / 1000), 0);

// liveRules returns a selector's, in their order of precedence: the temporary ones first.
export function liveRules(selector) {
  const key = ruleKey("live", selector);
  return [...state.rules.values()].filter(({origin, rule}) => ruleKey(origin, selectorOf(rule)) === key)
    .map(entry => entry.rule);
}

let draw, rulesVersion, matchedAt = 0, begun = 0, applied = 0;

export function update(changes) {
  Object.assign(state, changes);
  draw();
}

// relist starts the table of producers or tenants afresh. Nothing else changes the order of its rows.
//
// A query's `earlier` has the names on each page before this one. Figures move while the operator reads, so a page
// isn't the next stretch of the order, but the first rows that the earlier pages haven't shown.
export function relist(changes = {}) {
  update({list: newList({...state.list.query, earlier: [], ...changes})});
  return refresh();
}

export function relistRules(search = state.ruleList.search) {
  state.ruleList = newRuleList(search);
  admitRules();
  draw();
  return refresh();
}

export async function refresh() {
  const turn = ++begun, list = state.list, {byTenant, tenant, search, order, earlier} = list.query;
  const query = {byTenant, tenant, search, order, pageSize: Math.min(PRODUCER_ROWS * (earlier.length + 1), MOST_LISTED)};
  // The floods' lines are followed too, so that they have a past when the operator turns to them.
  const names = [...list.rows.keys, ...byTenant ? [] : (state.status?.floods ?? []).map(flood => flood.producer ?? "")];
  try {
    const [status, ranking, shown, first] = await Promise.all([
      read("GetStatus"), read("ListProducers", query),
      names.length ? read("ListProducers", {byTenant, names}) : {}, read("ListProducers", {pageSize: 1}),
    ]);
    const rules = status.rulesVersion === rulesVersion ? null : await read("ListRules");
    if (turn < applied) return; // a later call has overtaken this one
    applied = turn;
    takeStatus(status, first.producers?.[0]);
    takeList(list, ranking, shown);
    if (rules) takeRules(status.rulesVersion, rules.rules ?? []);
    if (state.tab === "rules" && Date.now() - matchedAt > MATCH_MS) matchRules();
  } catch (error) {
    if (turn > applied) state.failure = error.message;
  }
  draw();
}

function extend(trail, point) {
  return [...trail.filter(({at}) => at > Date.now() - SPAN_MS), ...point ? [point] : []];
}

function takeStatus(status, first) {
  const at = Date.now(), backlog = Number(status.total?.backlog ?? 0), whole = !status.incomplete;
  const {underShare} = status, wait = underShare?.unknown ? undefined : underShare && (underShare.seconds ?? 0);
  Object.assign(state, {
    status, answeredAt: at, failure: "", clockOffset: Date.parse(status.now) - at,
    largest: Number(first?.flow.backlog) ? first : null,
    lastWhole: whole ? {backlog, at} : state.lastWhole,
    // Figures that are too low would be drawn as a backlog that clears.
    trail: extend(state.trail, whole && {at, backlog, wait}),
  });
}

function takeList(list, ranking, shown) {
  const at = Date.now(), nameOf = producer => producer.name ?? "";
  const seen = new Set(list.query.earlier.flat());
  const unseen = (ranking.producers ?? []).map(nameOf).filter(name => !seen.has(name));
  list.rows.admit(unseen.slice(0, PRODUCER_ROWS));
  const hasMore = Boolean(ranking.nextPageToken) || unseen.some(name => !list.rows.keys.includes(name));
  Object.assign(list, {
    loaded: true, incomplete: Boolean(ranking.incomplete), hasMore,
    canTurn: hasMore && PRODUCER_ROWS * (list.query.earlier.length + 2) <= MOST_LISTED,
  });
  const onPage = (ranking.producers ?? []).filter(producer => list.rows.keys.includes(nameOf(producer)));
  list.producers = new Map([...onPage, ...shown.producers ?? []].map(producer => [nameOf(producer), producer]));
  for (const [name, {flow}] of list.producers) {
    const wait = flow?.waitUnknown ? undefined : flow && longestWait(flow);
    const point = !list.incomplete && {at, backlog: Number(flow?.backlog ?? 0), wait};
    trails.set(trailKey(list.query, name), extend(trailOf(list.query, name), point));
  }
  for (const [key, trail] of trails) {
    if (!(trail.at(-1)?.at > at - SPAN_MS)) trails.delete(key);
  }
}

function takeRules(version, entries) {
  rulesVersion = version;
  state.rules = new Map(entries.map(entry => [ruleKey(entry.origin, entry.rule), entry]));
  admitRules();
}

function admitRules() {
  const {search, rows, entries} = state.ruleList;
  const isFound = key => Object.values(selectorOf(state.rules.get(key).rule))[0].toLowerCase()
    .includes(search.trim().toLowerCase());
  rows.admit([...state.rules.keys()].filter(isFound));
  for (const key of rows.keys) entries.set(key, state.rules.get(key) ?? entries.get(key));
  matchedAt = 0;
}

// matchRules asks which of the listed rules match nobody. That is a search of all names, so it is done seldom.
async function matchRules() {
  matchedAt = Date.now();
  const listed = [...state.ruleList.entries], rules = listed.map(([, entry]) => selectorOf(entry.rule));
  const {matches = []} = await read("MatchRules", {rules}).catch(() => ({})); // the next poll shows what is wrong
  update({matches: new Map(matches.map((match, i) => [listed[i][0], match]))});
}

export async function poll(redraw) {
  draw = redraw;
  draw();
  setInterval(() => isStale() && !document.hidden && draw(), 500); // figures grow old while a call hangs
  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise(resolve => setTimeout(resolve, POLL_MS));
  }
}
