// The page. Labels only ever become text nodes.

const PAGE = 40;
const byId = (id) => document.getElementById(id);
const percent = (fraction) => `${(100 * fraction).toFixed(fraction < 0.1 ? 1 : 0)}%`;

function number(value, digits = 2) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e9)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

// A ranked list. It is one stop of the Tab key, and the arrow keys move within it.
function bars(heading, items, choose, marked) {
  const largest = Math.max(...items.map(([, value]) => Math.abs(value)));
  const item = ([label, value], at) => {
    const button = element("button", { type: "button", title: label, tabIndex: at ? -1 : 0, onclick: () => choose(label) },
      element("bdi", {}, label), element("span", {}, number(value)));
    button.style.setProperty("--fraction", percent(Math.abs(value) / largest || 0));
    return element("li", { className: label === marked ? "found" : value < 0 ? "negative" : "" }, button);
  };
  const onkeydown = (event) => {
    const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!sibling) return;
    event.target.parentElement[sibling]?.firstChild.focus();
    event.preventDefault();
  };
  return element("div", {}, element("h4", {}, heading), element("ol", { onkeydown }, ...items.map(item)));
}

function unknown(what, word, among, choose) {
  const near = suggestions(among, word);
  const buttons = near.map((label) => element("button", { type: "button", className: "suggestion", onclick: () => choose(label) }, label));
  const isPartial = among.some((mode) => mode.labels.length < mode.known);
  return [`There is no ${what} “${word}”${isPartial ? " among the frequent ones that this page holds" : ""}.`, near.length ? " Try " : "", ...buttons];
}

function chart(svg, values, asBars) {
  const [left, right, top, bottom] = [62, 394, 8, 94];
  const high = values.reduce((a, b) => Math.max(a, b), 0);
  const low = asBars ? 0 : values.reduce((a, b) => Math.min(a, b), high);
  const x = (at) => (left + ((right - left) * at) / Math.max(values.length - !asBars, 1)).toFixed(2);
  const y = (value) => (bottom - ((bottom - top) * (value - low)) / (high - low || 1)).toFixed(2);
  const add = (name, attributes, text = "") => {
    const made = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    Object.entries(attributes).forEach(([key, value]) => made.setAttribute(key, value));
    made.textContent = text;
  };
  const path = asBars
    ? values.map((value, at) => `M${x(at)},${bottom}V${y(value)}H${x(at + (values.length > 100 ? 1 : 0.8))}V${bottom}`)
    : values.map((value, at) => `${at ? "L" : "M"}${x(at)},${y(value)}h0`);
  add("path", { class: "axis", d: `M${left},${top}V${bottom}H${right}` });
  add("path", { class: asBars ? "area" : "curve", d: path.join("") });
  [[high, top + 4], [low, bottom]].forEach(([value, at]) => add("text", { x: left - 4, y: at, "text-anchor": "end" }, number(value, 4)));
  add("text", { x: left, y: bottom + 12 }, 1);
  add("text", { x: right, y: bottom + 12, "text-anchor": "end" }, values.length);
}

function showFacts() {
  const { options, history, stop } = training;
  const ending = `${stop === "converged" ? "converged after" : "ran to its limit of"} ${number(history.length)} iterations`;
  const shape = modes.map((mode) => `${number(mode.known)} ${mode.name}`).join(" × ");
  document.title = byId("title").textContent = title;
  byId("summary").textContent = `${shape} · ${number(training.nonzeros)} entries · ${options.model}, ${weights.length} components · ${ending}`;
  const isSet = ([, value]) => value !== null && value.length !== 0;
  const cut = modes.filter((mode) => mode.labels.length < mode.known);
  const facts = [
    ...Object.entries(options).filter(isSet),
    ["final loss", number(training.loss, 6)],
    [`gain over the ${isKl ? "best model of rank 1" : "zero model"}`, number(training.gain, 6)],
    ...cut.map((mode) => [`${mode.name} on this page`, `the ${number(mode.labels.length)} most frequent`]),
    ["scores on this page", "good to two digits; polyad score has them all"],
  ];
  byId("facts").append(...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]));
  chart(byId("history"), history, false);
  chart(byId("weights"), weights.map(Math.abs), true);
}

const mass = weights.reduce((a, b) => a + b, 0);
let waiting = [];

function frame({ component, note, marked = [] }) {
  const weight = weights[component];
  const stability = training.stability[component];
  const facts = [note, `weight ${number(weight, 4)}${isNonNegative ? ` (${percent(weight / mass)})` : ""}`, stability && `stability ${number(stability)}`];
  const list = (mode, at) => {
    const top = mode.tops[component];
    const extra = marked[at] && !top.some(([label]) => label === marked[at][0]) ? [marked[at]] : [];
    return bars(mode.name, [...top, ...extra], search, marked[at]?.[0]);
  };
  return element("article", { className: "card" },
    element("h3", {}, `${component + 1} `, element("span", { className: "quiet" }, `· ${facts.filter(Boolean).join(" · ")}`)),
    element("div", { className: "columns" }, ...modes.map(list)));
}

function showMore() {
  const added = waiting.splice(0, PAGE).map(frame);
  byId("frames").append(...added);
  byId("more").hidden = !waiting.length;
  byId("more").textContent = `Show more (${waiting.length} left)`;
  return added;
}

function showFrames() {
  const word = byId("search").value.trim();
  const rows = modes.map((mode) => (word ? find(mode, word) : undefined));
  const parts = modes.map((mode, at) => (rows[at] === undefined ? [] : fractions(mode, rows[at])));
  const described = (component) => {
    const own = parts.map((fractions) => fractions[component] ?? 0);
    const fraction = Math.max(...own);
    const cell = (mode, at) => own[at] >= fraction / 4 && [mode.labels[rows[at]], mode.row(rows[at])[mode.columns[component]]];
    return { component, fraction, note: `${percent(fraction)} of the word as ${modes[own.indexOf(fraction)].name}`, marked: modes.map(cell) };
  };
  const isFound = rows.some((row) => row !== undefined);
  const ranked = isFound ? weights.map((_, r) => described(r)).sort((a, b) => b.fraction - a.fraction) : [];
  waiting = word ? ranked.filter(({ fraction }) => fraction > 0 && fraction >= ranked[0].fraction / 10) : weights.map((_, component) => ({ component }));
  const found = [`“${word}” takes part in ${waiting.length} of ${weights.length} components.`];
  byId("found").replaceChildren(...(!word ? ["The heaviest come first. Choose a word to see where else it occurs."] : isFound ? found : unknown("word", word, modes, search)));
  byId("frames").replaceChildren();
  showMore();
}

function search(word) {
  byId("search").value = word;
  showFrames();
  byId("search").focus();
}

const slots = modes.map(() => element("input", { placeholder: "_", spellcheck: false, autocapitalize: "none" }));

function showFillers() {
  const words = slots.map((slot) => slot.value.trim().replace(/^_$/, ""));
  const rows = modes.map((mode, at) => (words[at] ? find(mode, words[at]) : undefined));
  const fill = (at) => (label) => {
    slots[at].value = label;
    showFillers();
    slots[at].focus();
  };
  const byAssociation = isKl && byId("by").value === "association";
  const lacking = modes.findIndex((_, at) => words[at] && rows[at] === undefined);
  const open = [...modes.keys()].filter((at) => !words[at]);
  let shown;
  if (lacking >= 0) {
    shown = [element("p", {}, ...unknown(modes[lacking].name, words[lacking], [modes[lacking]], fill(lacking)))];
  } else if (open.length) {
    shown = open.map((at) => bars(modes[at].name, complete(rows, at, byAssociation), fill(at)));
  } else {
    const value = dot(loadings(rows, 0), modes[0].row(rows[0]));
    const byChance = modes.reduce((product, mode, at) => (product * dot(loadings([], at), mode.row(rows[at]))) / total(), total());
    const more = isKl ? `, probability ${number(value / total())}, association ${number(Math.log(value / byChance))}` : "";
    shown = [element("p", {}, `Value ${number(value)}${more}. Empty a slot to see its best fillers.`)];
  }
  byId("fillers").replaceChildren(...shown);
}

showFacts();
showFrames();
byId("slots").append(...modes.map((mode, at) => element("label", {}, mode.name, slots[at])));
byId("by-label").hidden = !isKl;
byId("complete").oninput = showFillers;
byId("complete").onsubmit = (event) => event.preventDefault();
byId("search").oninput = showFrames;
byId("more").onclick = () => showMore()[0].querySelector("button")?.focus();
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  byId("search").focus();
  event.preventDefault();
};
// An example, once the rest is on the screen, since it unpacks the factors.
requestAnimationFrame(() => setTimeout(() => {
  if (slots.every((slot) => !slot.value)) slots[0].value = modes[0].tops[0]?.[0]?.[0] ?? "";
  showFillers();
}));
