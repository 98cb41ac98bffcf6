const PAGE = 32;
const byId = (id) => document.getElementById(id);
const table = await unpack(byId("packed").textContent);
const search = searcher(table);
const headings = [...byId("segments").tHead.rows[0].cells];
const filters = [...document.querySelectorAll(".filter")];
const metrics = table.scores.slice(0, -2), [low, high] = table.scores.slice(-2);
const lead = table.scoreNames.indexOf(table.scoreNames.at(-1).slice(0, -"_high".length));
const segmentOf = (row) => Math.floor(row / table.models.length);
const modelOf = (row) => row % table.models.length;
const keysOf = (row) => table.levels[table.level[segmentOf(row)]];
const codeOf = (row, key) => (keysOf(row).includes(key) ? table.codes[key][segmentOf(row)] : -1);
const labelOf = (row, key) => table.labels[key][codeOf(row, key)];
let rows = [], first = 0;

const whole = (count) => count.toLocaleString("en-US");

// As labels.number spells it.
function spelled(value) {
  if (value === null) return "undefined";
  const size = Math.abs(value), digits = { minimumSignificantDigits: 4, maximumSignificantDigits: 4 };
  const options = !size || (size >= 1000 && size < 1e6) ? { maximumFractionDigits: 0 }
    : size >= 1e15 || size < 1e-4 ? { ...digits, notation: "scientific" }
    : { ...digits, notation: size >= 1e6 ? "compact" : "standard" };
  return value.toLocaleString("en-US", options).replace("E", "e").replaceAll("-", "−");
}

function addCell(line, tag, text, small, className = "") {
  const cell = line.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
  if (small) cell.appendChild(document.createElement("small")).textContent = small;
}

function show(shown, caption) {
  const lines = shown.map((row) => {
    const line = document.createElement("tr"), model = table.models[modelOf(row)];
    const named = (key) => (isNaN(labelOf(row, key)) ? "" : `${table.keys[key]} `) + labelOf(row, key);
    addCell(line, "th", keysOf(row).map(named).join(" · ") || "total", model, "together");
    table.keys.forEach((_, key) => addCell(line, "th", labelOf(row, key) ?? "(all)", null, "apart"));
    addCell(line, "th", model, null, "apart");
    const interval = high(row) === Infinity ? "unbounded" : Number.isFinite(low(row)) && `${spelled(low(row))} to ${spelled(high(row))}`;
    metrics.forEach((score, index) => addCell(line, "td", spelled(score(row)), index === lead && interval));
    table.counts.forEach((count) => addCell(line, "td", whole(count(row))));
    return line;
  });
  byId("segments").tBodies[0].replaceChildren(...lines);
  const none = table.leftOut ? "No match among the segments that the page holds" : "No segment matches";
  byId("matches").textContent = rows.length ? caption : none;
}

function draw() {
  const shown = rows.slice(first, first + PAGE);
  show(shown, `Rows ${whole(first + 1)} to ${whole(first + shown.length)} of ${whole(rows.length)}`);
  // A button that is truly disabled would drop the keyboard's focus.
  byId("previous").ariaDisabled = first === 0;
  byId("next").ariaDisabled = first + PAGE >= rows.length;
}

// What each heading sorts by. Codes follow the keys' own order.
const sortValues = [
  (row) => table.keys.reduce((place, _, key) => place * (table.labels[key].length + 1) + codeOf(row, key) + 1, 0),
  ...table.keys.map((_, key) => (row) => codeOf(row, key)),
  modelOf,
  ...metrics,
  ...table.counts,
];

function sort() {
  const column = headings.findIndex((heading) => heading.ariaSort);
  if (column < 0) return;
  const sign = headings[column].ariaSort === "descending" ? -1 : 1, places = new Float64Array(table.rows);
  for (const row of rows) {
    // NaN counts as the largest score. An undefined one goes last in either direction.
    const value = sortValues[column](row);
    places[row] = value === null ? Infinity : sign * Math.min(Number.isNaN(value) ? Infinity : value, Number.MAX_VALUE);
  }
  rows.sort((one, other) => places[one] - places[other] || one - other);
}

function update() {
  const chosen = (id) => (byId(id).value === "" ? null : Number(byId(id).value));
  const values = filters.map((input) => input.value);
  rows = search({ text: byId("search").value, level: chosen("level"), model: chosen("model"), filters: values });
  first = 0;
  sort();
  draw();
}

function csv() {
  // A spreadsheet would run text that starts like a formula.
  const quoted = (text) => `"${(/^\s*[=+\-@]/.test(text) && isNaN(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const asFloat = (value) => (Number.isInteger(value) ? value.toFixed(1) : String(value ?? "").replace("Infinity", "inf"));
  const labels = table.labels.map((values) => values.map(quoted)), models = table.models.map(quoted);
  const levels = table.levels.map((keys) => quoted(keys.map((key) => table.keys[key]).join(", ") || "total"));
  const names = [...table.keys, "grouping", "pred", "n", "n_missing", ...table.scoreNames];
  const lines = rows.map((row) => [
    ...labels.map((values, key) => values[codeOf(row, key)]),
    levels[table.level[segmentOf(row)]],
    models[modelOf(row)],
    ...table.counts.map((count) => count(row)),
    ...table.scores.map((score) => asFloat(score(row))),
  ].join());
  return `\ufeff${[names.map(quoted).join(), ...lines].join("\r\n")}\r\n`;
}

const unsort = () => headings.forEach((heading) => heading.removeAttribute("aria-sort"));
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : column > table.keys.length + 1;
  unsort();
  heading.ariaSort = isDescending ? "descending" : "ascending";
  update();
}));
byId("search").addEventListener("input", unsort);
byId("controls").addEventListener("input", update);
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).addEventListener("click", () => {
    if (byId(id).ariaDisabled !== "true") first += step;
    draw();
  });
}
addEventListener("beforeprint", () => {
  const models = [...new Set(rows.map(modelOf))].sort((one, other) => one - other).slice(0, 2);
  const shown = rows.filter((row) => models.includes(modelOf(row))).slice(0, PAGE);
  show(shown, `${shown.length} of ${whole(rows.length)} rows, for ${models.map((model) => table.models[model]).join(" and ")}`);
});
addEventListener("afterprint", draw);
byId("save").addEventListener("click", () => {
  const href = URL.createObjectURL(new Blob([csv()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "segments.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});
filters.forEach((input, key) => input.list.append(...table.labels[key].slice(0, 1000).map((name) => new Option(name))));
update();
