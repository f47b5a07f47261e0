// Who waited at some time in the last day, how long and why.
import {read} from "./api.js";
import {BACKLOG, Chart, WAIT} from "./chart.js";
import {capital, duration, percent, visible, whole} from "./format.js";
import {relayNow, state, update} from "./store.js";
import {Clipped, html, Table} from "./ui.js";

const SPANS = {5: "5 minutes", 60: "An hour", 360: "6 hours", 1440: "A day"};
const KINDS = {EVENT_KIND_FLOOD: "Flood", EVENT_KIND_RULE: "Rule", EVENT_KIND_TAKEOVER: "Takeover"};
const MINUTE_MS = 60_000, TYPING_MS = 300;

const SHARE = {
  title: "Part of the consumers' time", field: "share", floor: 0.001, format: part => `${+(100 * part).toFixed(1)}%`,
};
const RATE = {title: "Records a second", field: "rate", floor: 1, format: BACKLOG.format};

// A time of day is the last one that has begun.
function rangeOf({at, minutes}) {
  const span = minutes * MINUTE_MS, now = relayNow();
  if (!at) return {from: new Date(now - span), to: new Date(now)};
  const start = new Date(now);
  start.setHours(...at.split(":"), 0, 0);
  if (start > now) start.setDate(start.getDate() - 1);
  const middle = start.getTime() + MINUTE_MS / 2;
  return {from: new Date(middle - span / 2), to: new Date(middle + span / 2)};
}

// An answer doesn't change by itself, so nothing moves while the operator reads it.
export async function recall(changes = {}, delay = 0) {
  const query = {...state.history.query, ...changes}, name = query.name.trim() || undefined;
  update({history: {...state.history, query}});
  await new Promise(resolve => setTimeout(resolve, delay));
  if (query !== state.history.query) return;
  const outcome = await read("GetHistory", {...rangeOf(query), name})
    .then(answer => ({answer, name}), error => ({failure: error.message}));
  if (query === state.history.query) update({history: {query, ...outcome}});
}

function clock(time) {
  const date = new Date(time), isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString("en", {weekday: isToday ? undefined : "short", hourCycle: "h23", ...CLOCK});
}
const CLOCK = {hour: "2-digit", minute: "2-digit", second: "2-digit"};

function Toolbar() {
  const {name, at, minutes} = state.history.query;
  const pickTime = event => recall({at: event.target.value, ...!at && {minutes: 5}}, TYPING_MS);
  return html`
    <div class="toolbar">
      <input id="history-name" type="search" placeholder="Producer or tenant" aria-label="Producer or tenant"
        value=${name} onInput=${event => recall({name: event.target.value}, TYPING_MS)} />
      <input id="history-at" type="time" aria-label="Around this time" title="Around this time; if empty, up to now"
        value=${at} onInput=${pickTime} />
      <select id="history-span" aria-label="Span" value=${minutes} onChange=${e => recall({minutes: e.target.value})}>
        ${Object.entries(SPANS).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
      </select>
      <button id="history-now" onClick=${() => recall({at: ""})}>Up to now</button>
    </div>`;
}

function Charts({answer: {from, to, stepSeconds, points, found}, name}) {
  const step = 1000 * stepSeconds, [start, end] = [from, to].map(Date.parse);
  const axis = {from: start, to: end, gap: 1.5 * step, labels: [start, (start + end) / 2, end].map(clock)};
  // A step without figures is a gap. One with only some is drawn, or a restart would hide the waits around it.
  const known = points.filter(p => !p.incomplete || p.waitSeconds || p.ownWaitSeconds);
  const line = (label, color, pick) => ({
    label, class: color, trail: known.map(p => ({at: Date.parse(p.at) + step / 2, ...pick(p)})),
  });
  const own = pick => found ? [line(visible(name), "color-0", p => p.ownWaitSeconds ? pick(p) : {})] : [];
  const charts = [
    [WAIT, [
      line("Longest", "overall", p => ({wait: p.waitSeconds ?? 0})), ...own(p => ({wait: p.ownWaitSeconds})),
      line("Under a fair share", "color-1", p => ({wait: p.underShareSeconds ?? 0})),
    ]],
    [BACKLOG, [
      line("All", "overall", p => ({backlog: Number(p.backlog ?? 0)})), ...own(p => ({backlog: Number(p.ownBacklog ?? 0)})),
    ]],
    found ? [SHARE, own(p => ({share: p.ownTimeShare ?? 0}))]
      : [RATE, [line("In", "color-2", p => ({rate: p.inRate ?? 0})), line("Out", "color-3", p => ({rate: p.outRate ?? 0}))]],
  ];
  return html`
    <div id="history-charts">
      ${charts.map(([kind, lines]) => html`<${Chart} ...${kind} id="history-${kind.field}" axis=${axis} lines=${lines} />`)}
    </div>`;
}

const Who = ({name = "", isTenant}) => html`
  <button class="link" onClick=${() => recall({name})}><${Clipped} text=${(isTenant ? "Tenant " : "") + visible(name)} /></button>`;

const SPELLS = [
  {title: "Who waited", class: "name", cell: Who},
  {title: "From", class: "n wide", cell: s => clock(s.from)},
  {title: "To", class: "n wide", cell: s => clock(s.to)},
  {title: "Wait", class: "n medium", cell: s => duration(s.waitSeconds), help: "The longest"},
  {title: "Backlog", class: "n wide", cell: s => whole(s.backlog), help: "The largest"},
  {title: "Time", class: "n optional", cell: s => percent(s.timeShare), help: "Its part of the consumers' time"},
  {title: "Why", class: "sentence", cell: s => capital(visible(s.reason))},
];

const EVENTS = [
  {title: "At", class: "brief-column", cell: e => clock(e.at)},
  {title: "Event", class: "brief-column", cell: e => KINDS[e.kind]},
  {title: "What happened", class: "sentence", cell: e => capital(visible(e.text))},
];

const More = ({count, what}) => Number(count) > 0 && html`<p class="empty">And ${whole(count)} ${what}.</p>`;

export function History() {
  const {answer, name, failure} = state.history, keyOf = JSON.stringify;
  return html`
    <${Toolbar} />
    <p id="history-verdict" role="status" class=${failure ? "bad" : ""}>
      ${capital(failure ?? answer?.verdict ?? "Asking the relay…")}
    </p>
    ${answer?.points && html`
      <${Charts} answer=${answer} name=${name} />
      <${Table} id="spells" columns=${SPELLS} rows=${(answer.spells ?? []).toReversed()} keyOf=${keyOf}
        empty="Nobody waited as long as two seconds." />
      <${More} count=${answer.moreSpells} what="shorter waits" />
      <${Table} id="events" columns=${EVENTS} rows=${(answer.events ?? []).toReversed()} keyOf=${keyOf}
        empty="There was no flood, rule change or takeover." />
      <${More} count=${answer.moreEvents} what="more events" />`}`;
}
