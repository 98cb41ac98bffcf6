(() => {
  const specs = document.getElementById("specs").textContent;
  const elements = [...document.querySelectorAll(".chart")];
  const ink = "currentColor";
  const config = {
    font: "system-ui, sans-serif",
    background: "transparent",
    view: { stroke: null },
    text: { color: ink },
    axis: { domain: false, ticks: false, labelPadding: 5, labelSeparation: 4, labelFontSize: 11, labelColor: ink, titleFontWeight: "normal" },
    legend: { labelFontSize: 12, labelColor: ink, titleFontWeight: "normal" },
    header: { labelFontSize: 11, labelColor: ink, labelPadding: 4 },
  };
  // Half of an A4 page, scaled down a little as it is printed.
  const PRINTED_WIDTH = 390;
  let drawnAt, views = [];

  function draw(width) {
    if (width === drawnAt) return;
    drawnAt = width;
    views.forEach((view) => view.then((result) => result.finalize()));
    views = JSON.parse(specs).map((spec, index) => {
      if (spec.facet) spec.spec.width = (width - 90) / spec.columns;
      else Object.assign(spec, { width: width - 10, autosize: "fit-x" });
      return vegaEmbed(elements[index], spec, { actions: false, renderer: "svg", mode: "vega-lite", config });
    });
  }

  let isPrinting = false;
  const fit = () => elements.length && draw(isPrinting ? PRINTED_WIDTH : elements[0].clientWidth);
  addEventListener("resize", fit);
  addEventListener("beforeprint", () => { isPrinting = true; fit(); });
  addEventListener("afterprint", () => { isPrinting = false; fit(); });
  fit();
})();
