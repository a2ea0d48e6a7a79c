// Ready-made figures, one at a time.
"use strict";

bgcorrect.widgets.figures = (view, { label, choices }) => {
  const draw = () => {
    const { data, layout } = structuredClone(choices[chosen()].figure);
    view.draw(data, layout);
  };
  const chosen = view.menu(label, choices.map((choice) => choice.label), 0, draw);
  draw();
};
