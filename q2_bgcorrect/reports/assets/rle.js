// A box per sample, ordered by one column and coloured by another. Many samples get thin bars.
"use strict";

bgcorrect.widgets.rle = (view, { ids, columns, order, colour, panels }) => {
  const MOST_BOXES = 250;
  const MOST_TICKS = 40;
  const MOST_COLOURS = 24;
  const BINS = 4;
  const known = (column, row) => column.values[row] !== null && !(column.levels && column.values[row] < 0);
  const key = (column, row) => (column && known(column, row) ? column.values[row] : Number.MAX_VALUE);

  // Each sample's group: its level, or a quarter of a numeric column's range.
  function grouping(column) {
    if (!column) return { names: ["samples"], of: () => 0 };
    let names = column.levels;
    let of = (row) => column.values[row];
    if (!names) {
      const sorted = column.values.filter((value) => value !== null).sort((a, b) => a - b);
      const cuts = [...Array(BINS + 1).keys()].map((i) => sorted[Math.round((i * (sorted.length - 1)) / BINS)]);
      names = cuts.slice(1).map((cut, i) => `${+cuts[i].toPrecision(3)} to ${+cut.toPrecision(3)}`);
      of = (row) => cuts.slice(1).findIndex((cut) => column.values[row] <= cut);
    } else if (names.length > MOST_COLOURS) {
      names = bgcorrect.palette.map(() => "");
      of = (row) => column.values[row] % names.length;
    }
    return { names: [...names, "(no value)"], of: (row) => (known(column, row) ? of(row) : names.length) };
  }

  function traces(boxes, rows, x, style) {
    const [lowerfence, q1, median, q3, upperfence] = boxes.map((values) => rows.map((row) => values[row]));
    const medians = { ...style, type: "scatter", mode: "markers", x, y: median, showlegend: false,
      hovertext: rows.map((row) => ids[row]), hoverinfo: "text+y",
      marker: { color: "#1c2128", size: ids.length > 2000 ? 1.5 : 3 } };
    if (ids.length <= MOST_BOXES) {
      return [{ ...style, type: "box", x, lowerfence, q1, median, q3, upperfence, width: 0.75,
        whiskerwidth: 0, hoverinfo: "skip", line: { ...style.line, width: 1 } }, medians];
    }
    return [{ ...style, type: "scatter", mode: "lines", hoverinfo: "skip",
      x: x.flatMap((at) => [at, at, null]), y: q1.flatMap((low, i) => [low, q3[i], null]),
      line: { ...style.line, width: Math.max(900 / ids.length, 0.5) } }, medians];
  }

  function draw() {
    const [by, tint] = [columns[orderBy()], columns[colourBy()]];
    const sorted = [...ids.keys()].sort((a, b) => key(by, a) - key(by, b) || key(tint, a) - key(tint, b));
    const groups = grouping(tint);
    const xaxis = { title: { text: by ? `Samples, by ${by.name}` : "Samples" }, showgrid: false,
      range: [-1, ids.length], tickvals: [], anchor: panels.length > 1 ? "y2" : "y" };
    const shapes = [];
    if (by?.levels && by.levels.length <= MOST_TICKS) {
      const codes = sorted.map((row) => by.values[row]);
      xaxis.ticktext = by.levels;
      xaxis.tickvals = by.levels.map((_, code) => (codes.indexOf(code) + codes.lastIndexOf(code)) / 2);
      for (const at of by.levels.map((_, code) => codes.indexOf(code) - 0.5).slice(1)) {
        shapes.push({ type: "line", x0: at, x1: at, y0: 0, y1: 1, yref: "paper", layer: "below",
          line: { width: 1, color: "#c9ced4" } });
      }
    }
    const layout = { height: 160 + 260 * panels.length, xaxis, shapes, showlegend: true,
      legend: { title: { text: tint?.name }, tracegroupgap: 0 } };
    const data = panels.flatMap(({ title, boxes }, index) => {
      const suffix = index ? "2" : "";
      layout[`yaxis${suffix}`] = { title: { text: title ? `${title}: RLE` : "RLE" }, zeroline: true,
        zerolinecolor: bgcorrect.grey, matches: index ? "y" : undefined,
        domain: panels.length === 1 ? [0, 1] : index ? [0, 0.48] : [0.52, 1] };
      return groups.names.flatMap((name, code) => {
        const x = [...sorted.keys()].filter((at) => groups.of(sorted[at]) === code);
        const style = { name, yaxis: `y${suffix}`, legendgroup: `${code}`, showlegend: !index && name !== "",
          line: { color: name === "(no value)" ? "#c9ced4" : bgcorrect.colour(code) } };
        return x.length ? traces(boxes, x.map((at) => sorted[at]), x, style) : [];
      });
    });
    // The medians go on top of every bar.
    view.draw(data.sort((a, b) => (a.mode === "markers") - (b.mode === "markers")), layout);
  }

  const names = columns.map((column) => column.name);
  const orderBy = view.menu("Order by", names, order, draw);
  const colourBy = view.menu("Colour by", names, colour, draw);
  draw();
};
