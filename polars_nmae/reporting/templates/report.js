(() => {
  const specs = JSON.parse(document.getElementById("specs").textContent);
  document.querySelectorAll(".chart").forEach((element, index) => {
    vegaEmbed(element, specs[index], { actions: false, renderer: "svg" });
  });

  const table = document.getElementById("segments");
  if (!table) return;
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });

  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const isNumber = heading.classList.contains("number");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : isNumber;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const sign = descending ? -1 : 1;
    const compare = ({ cells: { [column]: a } }, { cells: { [column]: b } }) => {
      if (!isNumber) return sign * collator.compare(a.textContent, b.textContent);
      const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.sort.replace("inf", "Infinity")));
      // Undefined and NaN scores go last in either direction.
      return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
    };
    body.append(...rows.sort(compare));
  }));

  document.getElementById("search").addEventListener("input", (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const names = [...row.querySelectorAll("td:not(.number)")].map((cell) => cell.textContent);
      const text = names.join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    document.getElementById("matches").textContent = `${shown} of ${rows.length} rows`;
  });
})();
