// Line charts, on a scale of powers of ten: a dump and a trickle differ by five of them.
import {compact, duration, visible} from "./format.js";
import {CHARTED, SPAN_MS, state, trailOf} from "./store.js";
import {Brief, html} from "./ui.js";

// A line is broken where there were no figures for `gap`. Times are milliseconds.
const lastMinutes = () => ({from: Date.now() - SPAN_MS, to: Date.now(), gap: 6000, labels: ["2 min ago", "1 min ago", "now"]});

export const BACKLOG = {
  id: "backlog-chart", title: "Backlog, in records", field: "backlog", floor: 1, format: compact, overall: "All",
};
export const WAIT = {
  id: "wait-chart", title: "Wait, until the consumer gets there", field: "wait", floor: 0.1, format: duration,
  overall: "Worst under its share",
};

// The lines are the first rows of the table, so they change only when the operator changes those.
export function Charts() {
  const {rows, query} = state.list;
  const lines = rows.keys.slice(0, CHARTED).map((name, i) => ({
    label: visible(name), class: `color-${i}`, trail: trailOf(query, name),
  }));
  return html`
    <div id="charts">
      ${[BACKLOG, WAIT].map(kind => html`
        <${Chart} ...${kind} axis=${lastMinutes()} lines=${[{label: kind.overall, class: "overall", trail: state.trail}, ...lines]} />`)}
    </div>`;
}

export function Chart({id, title, field, floor, format, axis, lines}) {
  const known = line => line.trail.filter(point => point[field] !== undefined);
  const largest = Math.max(floor, ...lines.flatMap(line => known(line).map(point => point[field])));
  const decades = Math.max(2, Math.ceil(Math.log10(largest / floor)));
  // Both are percentages of the plot, from its top left corner.
  const x = time => (100 * (time - axis.from) / (axis.to - axis.from)).toFixed(2);
  const y = value => (100 - 100 * Math.log10(Math.max(value / floor, 1)) / decades).toFixed(2);
  // "h0" draws a point even if it is alone.
  const path = points => points.map((point, i) =>
    `${i && point.at - points[i - 1].at < axis.gap ? "L" : "M"}${x(point.at)} ${y(point[field])}h0`).join("");
  const levels = Array.from({length: decades + 1}, (_, i) => floor * 10 ** i);

  return html`
    <figure id=${id}>
      <figcaption>${title}</figcaption>
      <div class="plot">
        ${levels.map((value, i) => html`
          <div class="level" style=${{top: `${y(value)}%`}}><span>${i ? "" : "≤ "}${format(value)}</span></div>`)}
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=${title}>
          ${lines.toReversed().map(line => html`<path class=${line.class} d=${path(known(line))} />`)}
        </svg>
      </div>
      <div class="times">${axis.labels.map(label => html`<span>${label}</span>`)}</div>
      <ul class="legend">
        ${lines.map(line => html`<li><i class="swatch ${line.class}" /><${Brief} text=${line.label} /></li>`)}
      </ul>
    </figure>`;
}
