// The inverse of packing.py. A row is numbered segment × models + model.
async function unpack(text) {
  const table = JSON.parse(text);
  async function inflate(base64) {
    const binary = atob(base64), bytes = new Uint8Array(binary.length);
    for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
  }
  const labels = await (await inflate(table.labels)).json();
  const bytes = new Uint8Array(await (await inflate(table.columns)).arrayBuffer());
  let start = 0;
  function column(length) {
    const values = new Int32Array(length);
    for (let plane = 0; plane < 4; plane++, start += length) {
      for (let at = 0; at < length; at++) values[at] |= bytes[start + at] << (8 * plane);
    }
    return values;
  }
  const rows = table.segments * table.models.length;
  const level = column(table.segments);
  const codes = table.keys.map(() => column(table.segments));
  const counts = [column(rows), column(rows)].map((values) => (row) => values[row]);
  const scores = table.scores.map(() => {
    const digits = column(rows), power = column(rows);
    return (row) => {
      const special = table.special[power[row]];
      if (special) return special === "undefined" ? null : Number(special);
      return power[row] < 0 ? digits[row] / 10 ** -power[row] : digits[row] * 10 ** power[row];
    };
  });
  return { ...table, scoreNames: table.scores, rows, labels, level, codes, counts, scores };
}
