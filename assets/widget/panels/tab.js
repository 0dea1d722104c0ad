// The row of tabs, and the tab that is open. Each module in `tabs/` draws the Python panel that has its name.

import { h } from "preact";
import { failureOf, noticeOf, tabList, waitingOrFailure } from "../elements.js";
import { guarded } from "../pane.js";

/** @import { FunctionComponent } from "preact" */
/** @import { Status } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/** @typedef {Status & { name?: string, names?: string[], titles?: string[] }} Data The open tab's own data come too. */
/** @typedef {Record<string, { default?: FunctionComponent<Props<object>>, error?: Error }>} TabModules */

/** @param {Props<Data> & { tabs: TabModules }} props */
export function OpenTab({ data, ui, tabs }) {
  const { name, names = [], titles = [] } = data;
  if (!name) return null;
  const { default: Tab, error = "it is missing, or has no default export" } = tabs[name] ?? {};
  const body = Tab
    ? guarded(Tab, { data, ui })
    : failureOf(`\`assets/widget/tabs/${name}.js\` cannot be used: ${error}`);
  /** @type {[string, string][]} */
  const offered = names.map((each, place) => [each, titles[place]]);
  const row = tabList("Analysis", offered, name, (tab) => ui.act("show", { tab }));
  return [
    h("div", { class: "ls-head" }, row),
    h("div", null, noticeOf(data.notice)),
    h("div", { class: "ls-tab-body", key: name, role: "tabpanel" }, waitingOrFailure(data) ?? body),
  ];
}
