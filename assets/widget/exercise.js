function exercisePanel(data, ui) {
  if (data.failure) return noticeOf({ text: data.failure, error: true });
  if (!data.goals) return null;
  const goal = ({ text, met, found, advice }) =>
    h("li", { class: classes(met && "ls-good", advice && "ls-advice"), title: found },
      h("span", { class: "ls-verdict", "aria-label": met ? "met" : "not met" }, met ? "✓" : met === false ? "○" : "…"),
      text, " ", h("small", null, [advice && "advice, not graded", found].filter(Boolean).join(": ")));
  return [
    h("div", { class: "ls-row" },
      h("b", null, data.title),
      h("span", { class: "ls-task" }, prose(data.task)),
      h("b", { class: "ls-good ls-solved", role: "status" }, data.passed && "✓ Solved"),
      data.hints_left > 0 && button(data.hints.length ? "Next hint" : "Hint", () => ui.act("hint"), { title: `${data.hints_left} left` }),
      data.has_solution && !data.hints_left && button("Solution", () => ui.act("solve"), { title: "Add it to the history, as a branch" })),
    h("ul", { class: "ls-goals" }, data.goals.map(goal)),
    data.hints.length > 0 && h("ol", { class: "ls-given-hints" }, data.hints.map((hint) => h("li", null, prose(hint)))),
  ];
}
