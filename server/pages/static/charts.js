// Draws each element that has `data-chart`. The plotly.js library is large, so only such pages load it.
"use strict";

const FEW_POINTS = 60; // that still get a dot each
const dark = matchMedia("(prefers-color-scheme: dark)");
let library;

function loadPlotly() {
  library ??= new Promise((onload, onerror) => {
    const src = document.documentElement.dataset.plotly;
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
  return library;
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// The amber of text is so dark that a dot of it would pass for a green one.
function dotColour(tone) {
  return colour(tone === "warn" ? "series-1" : tone);
}

// Plotly reads tags, links among them, in any label.
function asText(label, limit = 80) {
  const short = label.length > limit ? `${label.slice(0, limit - 1)}…` : label;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Seconds are drawn in the largest unit of which the chart has a few.
function scaleOf(chart) {
  if (chart.unit === "ratio") return { per: 1, ticks: ".3~%", hover: ".1%", suffix: "" };
  if (chart.unit === "exact") return { per: 1, ticks: "", hover: ".7~g", suffix: "" };
  if (chart.unit === "number") return { per: 1, ticks: "", hover: ",.6~g", suffix: "" };
  const most = chart.series.flatMap((series) => series.y).reduce((a, b) => Math.max(a, b), 0);
  const [per, suffix] = most > 3 * 3600 ? [3600, " h"] : most > 180 ? [60, " min"] : [1, " s"];
  return { per, ticks: "", hover: ",.1f", suffix };
}

function trace(chart, series, index, scale) {
  const color = colour(`series-${series.reference ? "reference" : index}`);
  const y = series.y.map((value) => (value === null ? null : value / scale.per));
  const shared = { name: asText(series.name, 50), x: series.x, y };
  if (chart.style === "stacks") {
    // Left alone, a bar is as wide as the least gap between two bars, and centred on its start.
    const span = chart.bar_seconds * 1000;
    return { ...shared, type: "bar", width: span * 0.9, offset: span * 0.05, marker: { color } };
  }
  const dotted = y.filter((value) => value !== null).length <= (series.reference ? 1 : FEW_POINTS);
  return {
    ...shared,
    mode: dotted || series.links.length ? "lines+markers" : "lines",
    line: series.tones.length ? { color: colour("edge"), width: 1.5 } : { color, width: series.reference ? 5 : 1.75 },
    marker: series.tones.length ? { size: 8, color: series.tones.map(dotColour) } : { size: series.reference ? 11 : series.links.length ? 6 : 4 },
    customdata: series.links,
    hovertext: series.notes.map((note) => asText(note)),
    hoverinfo: !chart.x_labels.length ? "all" : series.reference ? "skip" : "y+text",
    zorder: series.reference ? 0 : 1,
  };
}

// As many as fit, counted from the newest.
function labelledTicks({ x_labels: labels }, width) {
  const step = Math.ceil(labels.length / Math.max(1, Math.floor(width / 90)));
  const tickvals = [...labels.keys()].filter((x) => (labels.length - 1 - x) % step === 0);
  return { ticklabeloverflow: "allow", ticks: "outside", tickcolor: colour("edge"), tickvals, ticktext: tickvals.map((x) => asText(labels[x])), range: [-0.7, labels.length - 0.3] };
}

// Plotly would mark fractions of a job.
function isFewCounted({ style, unit, series }) {
  const heights = {};
  for (const { x, y } of series) x.forEach((at, place) => (heights[at] = (heights[at] ?? 0) + y[place]));
  return style === "stacks" && unit === "number" && Object.values(heights).every((height) => height < 4);
}

function layout(chart, scale, width) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") };
  const axis = { automargin: true, gridcolor: colour("line"), linecolor: colour("line"), zerolinecolor: colour("edge") };
  const edges = chart.x_range.length ? { autorangeoptions: { include: chart.x_range } } : {};
  const line = { color: colour("warn"), width: 1, dash: "dot" };
  const band = { type: "rect", yref: "paper", y0: 0, y1: 1, layer: "below", fillcolor: colour("mark"), opacity: 0.6, line: { width: 0 } };
  const chosen = chart.chosen === null ? [] : [{ ...band, x0: chart.chosen - 0.4, x1: chart.chosen + 0.4 }];
  return {
    font,
    margin: { t: chart.marks.length ? 16 : 6, r: chart.x_labels.length ? 24 : 10, b: 24, l: 10 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    barmode: "stack",
    // On a touch screen, dragging must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    hovermode: chart.series.some((series) => series.links.length) ? "closest" : "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("edge"), namelength: -1, font: { ...font, color: colour("ink") } },
    xaxis: {
      ...axis,
      ...edges,
      ...(chart.x_labels.length ? labelledTicks(chart, width) : {}),
      type: chart.x_title ? "linear" : "date",
      title: { text: asText(chart.x_title), standoff: 4, font },
      showgrid: false,
      zeroline: false,
      tickangle: 0,
      tickformatstops: chart.x_title ? [] : [{ dtickrange: [86400000, null], value: "%b %-d" }],
    },
    yaxis: {
      ...axis,
      fixedrange: true,
      // From zero, a marked change of a few percent would not show.
      rangemode: chart.unit === "exact" || chart.marks.length || chart.x_labels.length ? "normal" : "tozero",
      exponentformat: chart.unit === "exact" ? "e" : "SI",
      tickformat: scale.ticks,
      ...(isFewCounted(chart) ? { dtick: 1 } : {}),
      hoverformat: scale.hover,
      ticksuffix: scale.suffix,
      ticklabelstandoff: 4,
      nticks: 6,
      ...(chart.series.every((series) => !series.y.some(Boolean)) ? { tickvals: [0] } : {}),
    },
    shapes: chart.marks.map(({ x }) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line })).concat(chosen),
    annotations: chart.marks.map(({ x, text }) => ({
      x,
      y: 1,
      yref: "paper",
      yanchor: "bottom",
      text: "▼",
      hovertext: asText(text, 120),
      showarrow: false,
      font: { color: line.color, size: 9 },
    })),
  };
}

function followPoints(element) {
  const listeners = {
    plotly_click: ({ points }) => points[0].customdata && location.assign(points[0].customdata),
    plotly_hover: ({ points }) => element.classList.toggle("pointing", Boolean(points[0].customdata)),
    plotly_unhover: () => element.classList.remove("pointing"),
  };
  for (const [event, listener] of Object.entries(listeners)) {
    element.removeAllListeners(event);
    element.on(event, listener);
  }
}

async function drawCharts(root) {
  const elements = root.querySelectorAll("[data-chart]");
  if (elements.length) await loadPlotly();
  for (const element of elements) {
    const chart = JSON.parse(element.dataset.chart);
    const scale = scaleOf(chart);
    const keys = [...element.parentElement.querySelectorAll(".legend button")];
    const traces = chart.series.map((series, index) => ({
      ...trace(chart, series, index, scale),
      visible: keys[index].ariaPressed === "true",
    }));
    await Plotly.react(element, traces, layout(chart, scale, element.clientWidth), { displayModeBar: false, showTips: false, responsive: true });
    followPoints(element);
  }
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".legend button")) return;
  target.ariaPressed = String(target.ariaPressed !== "true");
  drawCharts(target.closest("figure"));
});
dark.addEventListener("change", () => drawCharts(document));
// Fewer commits can be named on a narrow axis.
matchMedia("(max-width: 860px)").addEventListener("change", () => drawCharts(document));
