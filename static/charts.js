// Draws each figure.chart from the JSON inside it. `drawCharts(element)` draws ones added later.

const drawCharts = (() => {
  const RESERVED_LEGEND_HEIGHT = 90;
  const isNarrowScreen = matchMedia("(max-width: 40rem)").matches;
  const touch = matchMedia("(pointer: coarse)").matches;
  const style = getComputedStyle(document.body);
  const axis = { automargin: true, gridcolor: "#e6ecef", linecolor: "#84949e", zeroline: false, title: { standoff: 8, font: { size: isNarrowScreen ? 11 : 13 } } };
  const dayTicks = [{ dtickrange: [null, 27 * 86_400_000], value: "%-d %b" }, { dtickrange: [27 * 86_400_000, null], value: "%b %Y" }];
  const theme = {
    font: { family: style.fontFamily, size: isNarrowScreen ? 11 : 13, color: style.color },
    margin: { t: 24, r: 8, b: 8, l: 8 },
    xaxis: { ...axis, showline: true, ticks: "outside", tickcolor: axis.linecolor },
    yaxis: { ...axis, separatethousands: true, ticklabelstandoff: 4 },
    legend: { orientation: "h", traceorder: "reversed", x: 0, y: 0, xref: isNarrowScreen ? "container" : "paper", yref: "container", yanchor: "bottom" },
    hoverlabel: { namelength: -1, bgcolor: "#fff" },
    // On a touch screen a drag must scroll the page.
    dragmode: touch ? false : "zoom",
  };
  const config = {
    showSendToCloud: false,
    displaylogo: false,
    modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { filename: "wardcast-chart", scale: 2 },
  };

  function formatPoint(trace, index) {
    const template = trace.hovertemplate ?? "%{y}";
    return template.replace(/<extra>.*<\/extra>/, "").replace(/%\{(\w+)(?:\[(\d+)\])?(?::([^}]*))?\}/g, (_, field, column, format = "") => {
      const value = column ? trace[field][index][column] : trace[field][index];
      if (typeof value !== "number") return value;
      const digits = Number(format.match(/\.(\d)[f%]/)?.[1] ?? 3);
      return value.toLocaleString("en", { maximumFractionDigits: digits, style: format.endsWith("%") ? "percent" : "decimal" });
    });
  }

  // Plotly's unified tooltip takes each trace's nearest point, which may be on another day.
  // One invisible trace with all of each day's values cannot mix days.
  function mergeTooltips(data, layout) {
    const linesByDay = new Map();
    for (const trace of data.filter((trace) => trace.hoverinfo !== "skip").reverse()) {
      trace.x.forEach((day, index) => {
        if (trace.y[index] === null) return;
        linesByDay.set(day, [...(linesByDay.get(day) ?? []), `${trace.name} : ${formatPoint(trace, index)}`]);
      });
      Object.assign(trace, { hoverinfo: "skip", hovertemplate: undefined });
    }
    const days = [...linesByDay.keys()].sort();
    const hovertext = days.map((day) => linesByDay.get(day).join("<br>"));
    data.push({ type: "scatter", mode: "lines", line: { width: 0 }, x: days, y: days.map(() => 0.5), yaxis: "y9", showlegend: false, hovertext, hovertemplate: "%{hovertext}<extra></extra>" });
    Object.assign(layout, { hoverdistance: -1, yaxis9: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true } });
  }

  async function drawChart(figure) {
    const plot = figure.querySelector(".plot");
    const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
    if (layout.xaxis?.type === "date") layout.xaxis.tickformatstops ??= dayTicks;
    if (layout.xaxis?.type === "date" && layout.hovermode === "x unified") mergeTooltips(data, layout);
    await Plotly.newPlot(plot, data, { template: { layout: theme }, ...layout }, config);
    const resizePlot = () => {
      const [width, height] = [plot.clientWidth, plot.clientHeight];
      const svg = plot.querySelector(".main-svg");
      if (!width || !svg) return;
      if (width !== svg.clientWidth || height !== svg.clientHeight) Plotly.relayout(plot, { width, height });
    };
    // A legend of many rows, as on a phone, adds to the height instead of shrinking the plot.
    const legend = plot.querySelector(".legend .bg")?.getBoundingClientRect().height ?? 0;
    if (legend > RESERVED_LEGEND_HEIGHT) plot.style.height = `${plot.clientHeight + legend - RESERVED_LEGEND_HEIGHT}px`;
    new ResizeObserver(resizePlot).observe(plot);
    matchMedia("print").addEventListener("change", resizePlot);
    figure.dataset.drawn = "";
  }

  // One at a time, so that the first is on screen while the rest are drawn.
  return async (root = document) => {
    for (const figure of root.querySelectorAll("figure.chart:not([data-drawn])")) {
      await drawChart(figure);
      await new Promise((resolve) => setTimeout(resolve));
    }
  };
})();

drawCharts();
