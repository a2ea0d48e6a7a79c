// Samples on two axes, in one or more panels, coloured by any metadata column.
"use strict";

bgcorrect.widgets.scatter = (view, { ids, columns, first, panels }) => {
  const SYMBOLS = ["circle", "diamond", "square", "triangle-up"];
  const MOST_LEVELS = SYMBOLS.length * bgcorrect.palette.length;

  // How to split samples into traces: which each one takes, and how it marks them.
  function groupsOf(column) {
    const empty = { name: "(no value)", marker: () => ({ color: "#c9ced4" }) };
    if (!column) return [{ ...empty, takes: () => true, legend: false }];
    const { values, levels } = column;
    const known = (row) => values[row] !== null && !(levels && values[row] < 0);
    const groups = [{ ...empty, takes: (row) => !known(row) }];
    if (!levels) {
      const marker = (rows) => ({ color: rows.map((row) => values[row]), coloraxis: "coloraxis" });
      return [...groups, { name: column.name, takes: known, marker, legend: false }];
    }
    if (levels.length > MOST_LEVELS) {
      const marker = (rows) => ({ color: rows.map((row) => bgcorrect.colour(values[row])) });
      return [...groups, { name: `${levels.length} levels; colours repeat`, takes: known, marker }];
    }
    return groups.concat(levels.map((name, code) => ({
      name,
      takes: (row) => values[row] === code,
      marker: () => ({
        color: bgcorrect.colour(code),
        symbol: SYMBOLS[Math.floor(code / bgcorrect.palette.length)],
      }),
    })));
  }

  function draw() {
    const column = columns[colourBy()];
    const across = panels.length === 4 ? 2 : Math.min(panels.length, 3);
    const down = Math.ceil(panels.length / across);
    const numeric = column && !column.levels;
    const layout = {
      height: 30 + down * (across === 3 ? 380 : 480),
      grid: { rows: down, columns: across, pattern: "independent", xgap: across === 3 ? 0.34 : 0.2, ygap: 0.25 },
      showlegend: true,
      legend: numeric ? { y: 0, yanchor: "bottom" } : { title: { text: column?.name }, tracegroupgap: 0 },
      coloraxis: { colorscale: "Viridis",
        colorbar: { title: { text: column?.name }, thickness: 14, len: 0.85, y: 1, yanchor: "top" } },
      annotations: [],
    };
    const describe = (row) =>
      column ? `${column.name}: ${(column.levels ? column.levels[column.values[row]] : column.values[row]) ?? ""}` : "";
    const traces = [];
    const listed = new Set();
    panels.forEach((panel, index) => {
      const suffix = index ? index + 1 : "";
      const [x, y] = [xAxis(), yAxis()].map((at) => panel.axes[Math.min(at, panel.axes.length - 1)]);
      layout[`xaxis${suffix}`] = { title: { text: x.name } };
      layout[`yaxis${suffix}`] = { title: { text: y.name } };
      layout.annotations.push({ text: panel.title, showarrow: false, font: { size: 15 }, x: 0.5, y: 1,
        yanchor: "bottom", xref: `x${suffix} domain`, yref: `y${suffix} domain` });
      const size = panel.rows.length > 3000 ? 3 : panel.rows.length > 300 ? 5.5 : 8;
      groupsOf(column).forEach((group, code) => {
        const points = [...panel.rows.keys()].filter((point) => group.takes(panel.rows[point]));
        if (!points.length) return;
        const rows = points.map((point) => panel.rows[point]);
        traces.push({
          type: "scatter", mode: "markers", xaxis: `x${suffix}`, yaxis: `y${suffix}`,
          name: group.name, legendgroup: `${code}`, showlegend: group.legend !== false && !listed.has(code),
          x: points.map((point) => x.values[point]),
          y: points.map((point) => y.values[point]),
          hovertext: rows.map((row) => `${ids[row]}<br>${describe(row)}`),
          hoverinfo: "text",
          marker: { size, opacity: 0.8, ...group.marker(rows) },
        });
        listed.add(code);
      });
    });
    view.draw(traces, layout);
  }

  const numbers = Array.from({ length: Math.max(...panels.map((panel) => panel.axes.length)) },
    (_, index) => `Axis ${index + 1}`);
  const colourBy = view.menu("Colour by", columns.map((column) => column.name), first, draw);
  const xAxis = view.menu("Across", numbers, 0, draw);
  const yAxis = view.menu("Up", numbers, Math.min(1, numbers.length - 1), draw);
  draw();
};
