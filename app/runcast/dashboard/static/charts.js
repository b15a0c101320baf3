// Draws each .chart from the figure inside it. Plotly is large, so only a page with a chart loads it.

const plotlyAddress = document.currentScript.dataset.plotly;
let plotlyLoaded;

function loadPlotly() {
  plotlyLoaded ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: plotlyAddress, onload, onerror }));
  });
  return plotlyLoaded;
}

async function drawCharts(root) {
  for (const chart of root.querySelectorAll(".chart")) {
    await loadPlotly();
    if (!chart.isConnected) return;
    const { data, layout } = JSON.parse(chart.querySelector("script").textContent);
    layout.font.family = getComputedStyle(chart).fontFamily;
    await Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true, showTips: false });
    chart.classList.add("drawn");
  }
}

function releaseCharts(root) {
  for (const chart of root.querySelectorAll(".chart.drawn")) Plotly.purge(chart);
}

drawCharts(document);
