// The model's arithmetic, as in src/model/score.rs.

const { title, training, weights, core, modes } = JSON.parse(document.getElementById("data").textContent);
const isNonNegative = training.options.model === "ntf";
const isKl = training.options.loss === "kl";

function once(make) {
  let made;
  return () => (made ??= make());
}

// Each cell is the upper half of an f32.
function unpack(base64) {
  const bytes = atob(base64);
  const bits = new Uint32Array(bytes.length / 2);
  for (let at = 0; at < bits.length; at++) {
    bits[at] = (bytes.charCodeAt(2 * at) << 16) | (bytes.charCodeAt(2 * at + 1) << 24);
  }
  return new Float32Array(bits.buffer);
}

const coreCells = once(() => unpack(core.cells));
modes.forEach((mode, at) => {
  const factor = once(() => unpack(document.getElementById(`factor-${at}`).textContent));
  const width = mode.sums.length;
  mode.row = (row) => (row === undefined ? mode.sums : factor().subarray(row * width, (row + 1) * width));
  mode.rows = once(() => new Map(mode.labels.map((label, row) => [label, row])));
  mode.lowered = once(() => mode.labels.map((label) => label.toLowerCase()));
});

// The row of a word as typed, or else in another letter case.
function find(mode, word) {
  const row = mode.rows().get(word.normalize()) ?? mode.lowered().indexOf(word.normalize().toLowerCase());
  return row < 0 ? undefined : row;
}

// Edits that turn one text into the other, a swap of two neighbours being one.
function edits(a, b) {
  let [older, old] = [[], Array.from({ length: b.length + 1 }, (_, j) => j)];
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swap = i && j && a[i] === b[j - 1] && a[i - 1] === b[j] ? older[j - 1] + 1 : Infinity;
      row.push(Math.min(old[j] + (a[i] !== b[j]), old[j + 1] + 1, row[j] + 1, swap));
    }
    [older, old] = [old, row];
  }
  return old[b.length];
}

// Labels that begin with a word, which may be half typed, and then those of src/tensor/suggest.rs.
function suggestions(among, word) {
  const typed = word.normalize().toLowerCase();
  const most = typed.length <= 4 ? 1 : 2;
  const distance = (label) => {
    if (label.startsWith(typed)) return 0;
    return typed.length <= 64 && Math.abs(label.length - typed.length) <= most ? edits(typed, label) : Infinity;
  };
  const near = among.flatMap((mode) => mode.lowered().flatMap((label, row) => {
    const apart = distance(label);
    return apart <= most ? [{ label: mode.labels[row], apart, total: mode.totals[row] }] : [];
  }));
  near.sort((a, b) => a.apart - b.apart || b.total - a.total);
  return [...new Set(near.map(({ label }) => label))].slice(0, 6);
}

// What the other slots make of each column of the open one. An undefined row is summed out.
function loadings(rows, open) {
  const vectors = modes.map((mode, at) => mode.row(rows[at]));
  if (!core) {
    return weights.map((weight, r) => vectors.reduce((product, row, at) => (at === open ? product : product * row[r]), weight));
  }
  let cells = coreCells();
  for (let at = modes.length - 1, inner = 1; at >= 0; at--) {
    const len = core.shape[at];
    if (at === open) {
      inner = len;
      continue;
    }
    const sums = new Float64Array(cells.length / len);
    cells.forEach((cell, place) => {
      const outer = Math.floor(place / inner);
      sums[Math.floor(outer / len) * inner + (place % inner)] += cell * vectors[at][outer % len];
    });
    cells = sums;
  }
  return cells;
}

function dot(loadings, row) {
  let sum = 0;
  for (let r = 0; r < loadings.length; r++) sum += loadings[r] * row[r];
  return sum;
}

const total = once(() => dot(loadings([], 0), modes[0].sums));

// The best fillers of a slot with their scores: a value, or under KL a probability given the other
// slots, or an association.
function complete(rows, open, byAssociation) {
  const mode = modes[open];
  const own = loadings(rows, open);
  const given = isKl ? dot(own, mode.sums) : 1;
  const others = modes.reduce((product, other, at) => (at === open ? product : (product * dot(loadings([], at), other.row(rows[at]))) / total()), 1);
  const alone = loadings([], open);
  const score = (row) => {
    const value = dot(own, mode.row(row));
    return byAssociation ? Math.log(value / dot(alone, mode.row(row)) / others) : value / given;
  };
  return mode.labels.map((label, row) => [label, score(row)]).sort((a, b) => b[1] - a[1]).slice(0, 10);
}

// Each component's fraction of a word.
function fractions(mode, row) {
  const cells = mode.row(row);
  const parts = weights.map((weight, r) => (weight * cells[mode.columns[r]]) ** (isNonNegative ? 1 : 2));
  const sum = parts.reduce((a, b) => a + b, 0);
  return parts.map((part) => part / sum || 0);
}

