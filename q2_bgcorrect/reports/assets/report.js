// Draws each <figure data-widget>. Text in a widget's data is already escaped for Plotly.
"use strict";

const bgcorrect = {
  widgets: {},
  palette: JSON.parse(document.getElementById("palette").textContent),
  grey: "#8a8f98",

  colour(index) {
    return this.palette[index % this.palette.length];
  },

  // Escaped chart text as the user wrote it, for use as a DOM node's textContent.
  unescape(text) {
    return text.replace(/&lt;/g, "<").replace(/&gt;/g, ">").replace(/&amp;/g, "&");
  },
};

class ChartView {
  constructor(figure) {
    this.name = figure.dataset.name;
    this.controls = figure.querySelector(".controls");
    this.chart = figure.querySelector(".chart");
    this.button = document.createElement("button");
    this.button.textContent = "Download SVG";
    this.button.onclick = () =>
      Plotly.downloadImage(this.chart, {
        format: "svg",
        filename: this.name,
        width: this.chart.clientWidth,
        height: this.chart.layout.height,
      });
    this.controls.append(this.button);
  }

  // Adds a menu, and gives a function that returns the position of the chosen option.
  menu(label, options, first, onChange) {
    const select = document.createElement("select");
    options.forEach((text, index) => select.add(new Option(bgcorrect.unescape(text), index)));
    select.selectedIndex = first;
    select.onchange = onChange;
    if (options.length > 1) {
      const wrapper = document.createElement("label");
      wrapper.append(bgcorrect.unescape(label), select);
      this.controls.insertBefore(wrapper, this.button);
    }
    return () => select.selectedIndex;
  }

  draw(traces, layout) {
    const axis = { automargin: true, zeroline: false, gridcolor: "#eceff2", showline: true,
      linecolor: bgcorrect.grey, ticks: "outside", title: { standoff: 10 } };
    const template = {
      layout: {
        font: { family: "Helvetica, Arial, sans-serif", size: 13, color: "#1c2128" },
        colorway: bgcorrect.palette,
        margin: { t: 40, r: 20, b: 50, l: 60 },
        hovermode: "closest",
        hoverlabel: { namelength: -1 },
        legend: { itemsizing: "constant" },
        xaxis: axis,
        yaxis: axis,
      },
    };
    const config = { responsive: true, displaylogo: false,
      modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };
    this.chart.style.height = `${layout.height}px`;
    return Plotly.newPlot(this.chart, traces, { template, ...layout }, config);
  }
}

document.addEventListener("DOMContentLoaded", () => {
  for (const figure of document.querySelectorAll("figure[data-widget]")) {
    const data = JSON.parse(figure.querySelector("script").textContent);
    bgcorrect.widgets[figure.dataset.widget](new ChartView(figure), data);
  }
});
