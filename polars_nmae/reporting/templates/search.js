// Case, accents and commas do not matter. The spaces at both ends let a test ask for a whole word.
const fold = (text) => ` ${text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s,;=]+/g, " ").trim()} `;
const wordsOf = (folded) => folded.split(" ").filter(Boolean);

// Gives a function from a query to the matching rows, with the closest matches first.
function searcher(table) {
  const labels = table.labels.map((values) => values.map(fold));
  const keys = table.keys.map(fold), models = table.models.map(fold);

  return ({ text, level, model, filters }) => {
    const query = fold(text), words = wordsOf(query.replaceAll(" and ", " ").trim() || query);
    // 3 if the query holds the whole name, 2 for a whole word of it, 1 for a part of a word.
    const closeness = (word) => (name) =>
      !name.includes(word) ? 0 : query.includes(name) ? 3 : name.includes(` ${word} `) ? 2 : 1;
    const tests = words.map((word) => ({
      labels: labels.map((names) => names.map(closeness(word))),
      keys: keys.map((name) => (name.includes(` ${word} `) ? 2 : 0)),
      models: models.map(closeness(word)),
    }));
    const allowed = filters.map((filter, key) => {
      const wanted = fold(filter), part = wanted.trim();
      if (!part) return null;
      if (table.labels[key].includes(filter)) return table.labels[key].map((name) => name === filter);
      const isWhole = labels[key].includes(wanted);
      return labels[key].map((name) => (isWhole ? name === wanted : name.includes(part)));
    });
    const levels = table.levels.map((own, index) =>
      (level === null || level === index) && allowed.every((values, key) => !values || own.includes(key)));

    const byMerit = [], inKeys = new Uint8Array(tests.length);
    for (let segment = 0; segment < table.segments; segment++) {
      const own = table.levels[table.level[segment]];
      if (!levels[table.level[segment]]) continue;
      if (own.some((key) => allowed[key] && !allowed[key][table.codes[key][segment]])) continue;
      for (let word = 0; word < tests.length; word++) {
        let best = !own.length && words[word] === "total" ? 3 : 0;
        for (const key of own) best = Math.max(best, tests[word].keys[key], tests[word].labels[key][table.codes[key][segment]]);
        inKeys[word] = best;
      }
      for (let index = 0; index < models.length; index++) {
        let merit = model === null || model === index ? 0 : -Infinity;
        for (let word = 0; word < tests.length; word++) merit += Math.max(inKeys[word], tests[word].models[index]) || -Infinity;
        // Among equal matches, the coarser segment is the one that was asked for.
        if (merit > 0) merit = merit * (keys.length + 1) - own.length;
        if (merit >= 0) (byMerit[merit] ??= []).push(segment * models.length + index);
      }
    }
    return [].concat(...byMerit.filter(Boolean).reverse());
  };
}
