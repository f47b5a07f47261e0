// The status page. One list is shown at a time, below parts of a fixed height, so its rows stay where they are.
import {Notice} from "./changes.js";
import {Charts} from "./chart.js";
import {Consumers, Partitions, Topics} from "./cluster.js";
import {Editor} from "./editor.js";
import {History, recall} from "./history.js";
import {render} from "./lib/preact.js";
import {Producers} from "./producers.js";
import {Rules} from "./rules.js";
import {isStale, poll, relist, relistRules, state, update} from "./store.js";
import {Glance, Header, Verdict} from "./summary.js";
import {html} from "./ui.js";

const group = byTenant => () => {
  if (byTenant !== state.list.query.byTenant) relist({byTenant, tenant: undefined, search: ""});
};

const TABS = {
  producers: {title: "Producers", view: Producers, open: group(false)},
  tenants: {title: "Tenants", view: Producers, open: group(true)},
  history: {title: "History", view: History, open: recall},
  rules: {title: "Rules", view: Rules, open: relistRules},
  consumers: {title: "Consumers", view: Consumers},
  topics: {title: "Topics", view: Topics},
  partitions: {title: "Partitions", view: Partitions},
};

function open(tab) {
  update({tab});
  TABS[tab].open?.();
}

const App = () => html`
  <${Header} />
  <${Verdict} />
  <main class=${isStale() ? "stale" : ""}>
    <${Glance} />
    <${Charts} />
    <div id="lists">
      <section>
        <nav aria-label="Lists">
          ${Object.entries(TABS).map(([tab, {title}]) => html`
            <button id="tab-${tab}" aria-current=${tab === state.tab} onClick=${() => open(tab)}>${title}</button>`)}
        </nav>
        <${TABS[state.tab].view} />
      </section>
    </div>
  </main>
  <${Notice} />
  ${state.editor && html`<${Editor} ...${state.editor} />`}`;

poll(() => render(html`<${App} />`, document.getElementById("app")));
