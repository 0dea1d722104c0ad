// The tabs by question, and the tab that is open. Each module in `tabs/` draws the Python panel that has its name.

import { h } from "preact";
import { failureOf, noticeOf, tabButtons, tabList, waitingOrFailure } from "../elements.js";
import { guarded } from "../pane.js";

/** @import { FunctionComponent } from "preact" */
/** @import { Status } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/** @typedef {[question: string, tabs: [name: string, title: string][]]} Question */
/** @typedef {Status & { name?: string, questions?: Question[] }} Data The open tab's own data come too. */
/** @typedef {Record<string, { default?: FunctionComponent<Props<object>>, error?: Error }>} TabModules */

/** @param {Props<Data> & { tabs: TabModules }} props */
export function OpenTab({ data, ui, tabs }) {
  const { name, questions = [] } = data;
  if (!name) return null;
  const { default: Tab, error = "it is missing, or has no default export" } = tabs[name] ?? {};
  const body = Tab
    ? guarded(Tab, { data, ui })
    : failureOf(`\`assets/widget/tabs/${name}.js\` cannot be used: ${error}`);
  const groups = questions.map(([question, titles]) => {
    const buttons = tabButtons(titles, name, (tab) => ui.act("show", { tab }));
    return h("div", { key: question, class: "ls-question" }, h("small", null, question), h("div", null, buttons));
  });
  return [
    h("div", { class: "ls-head" }, tabList("Analysis", groups)),
    h("div", null, noticeOf(data.notice)),
    h("div", { class: "ls-tab-body", key: name, role: "tabpanel" }, waitingOrFailure(data) ?? body),
  ];
}
