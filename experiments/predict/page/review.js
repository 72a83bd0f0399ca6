// The page of review.py. Names are users' text, so they enter it only as text nodes.
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse($("data").textContent);
const { names, parents, words, legend } = data; // Only a segmentation has a legend.
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// The tree and the photos

const root = parents.indexOf(-1);
const path = (node) => (node < 0 ? [] : [...path(parents[node]), node]);
const children = names.map(() => []);
for (const [node, parent] of parents.entries()) children[parent]?.push(node);
const kind = (node) => (names[node] === words.unsure ? "unsure" : node < data.classes ? "class" : "group");
// A name means its class if there is one. Otherwise it means its group, unless several have that name.
const nodeOf = new Map();
for (const [node, name] of names.entries()) {
  if (!(nodeOf.get(name) < data.classes)) nodeOf.set(name, nodeOf.has(name) ? undefined : node);
}

const photos = data.photos.map(([key, file, ...rest]) => {
  if (legend) return { key, file, doubt: rest[0], overlay: rest[1] };
  const [answer, best, novelty, chances, others] = rest;
  return { key, file, answer, best, novelty, chances, others, doubt: 1 - chances.at(-1) };
});
const byKey = new Map(photos.map((photo) => [photo.key, photo]));
// A key is a hash of the file's name and contents, so this order has nothing to do with the answers.
const randomOrder = [...byKey.keys()].sort().map((key) => byKey.get(key));
const thumbnail = (photo) => `${words.thumbnails}/${photo.key}.jpg`;

// The work: a list of [key, label, whether it was drawn], of which all else follows

let work = [];
let labels = new Map();
let sample = [];

function load() {
  try {
    work = JSON.parse(localStorage.getItem(data.storage)) ?? [];
  } catch {
    $("warning").hidden = false;
  }
  refresh();
}

function store() {
  try {
    localStorage.setItem(data.storage, JSON.stringify(work));
  } catch {
    $("warning").hidden = false;
  }
  refresh();
}

function isRight(photo) {
  const truth = nodeOf.get(labels.get(photo)) ?? -1;
  return kind(photo.answer) === "unsure" || path(truth).includes(photo.answer);
}

function wilson(share, count) {
  const weight = 1.96 ** 2 / count;
  const reach = Math.sqrt(weight * share * (1 - share) + weight ** 2 / 4);
  return [-reach, reach].map((side) => Math.max((share + weight / 2 + side) / (1 + weight), 0));
}

function refresh() {
  const ours = work.filter(([key]) => byKey.has(key));
  labels = new Map(ours.map(([key, label]) => [byKey.get(key), label]));
  // The sample is the start of the random order, without a gap: a photo that is passed over would bias it.
  const drawn = new Set(ours.filter(([, , isDrawn]) => isDrawn).map(([key]) => key));
  const gap = randomOrder.findIndex((photo) => !drawn.has(photo.key));
  sample = gap < 0 ? randomOrder : randomOrder.slice(0, gap);

  let tally = "No photo is checked yet.";
  if (sample.length) {
    const share = sample.filter(isRight).length / sample.length;
    const [low, high] = wilson(share, sample.length).map((bound) => percent(bound));
    tally = `${sample.length} checked, ${percent(share, 1)} right (95% interval: ${low} to ${high}).`;
  }
  if (labels.size > sample.length) tally += ` ${labels.size - sample.length} chosen.`;
  for (const element of all(".tally")) element.textContent = tally;
  for (const button of [...all(".undo"), $("save"), $("clear")]) button.disabled = !labels.size;
  $("check").disabled = gap < 0;
  drawGrid(true);
}

function label(name) {
  work.push([current.key, name, isChecking]);
  store();
  if (isChecking) check();
  else view(shown[shown.indexOf(current) + 1] ?? current);
}

function undo() {
  const place = work.findLastIndex(([key]) => byKey.has(key));
  if (place < 0) return;
  const [[key, , isDrawn]] = work.splice(place, 1);
  store();
  if (isDrawn) check();
  else view(byKey.get(key));
}

function clear() {
  if (!confirm(`Forget the labels of ${counted(labels.size, "photo")}? This cannot be undone.`)) return;
  work = [];
  store();
}

function save() {
  // The apostrophe keeps a spreadsheet from running a name as a formula. horolab takes it off again.
  const cell = (text) => `"${text.replace(/^(?='*\s*[=+@-])/, "'").replaceAll('"', '""')}"`;
  const drawn = new Set(sample);
  const rows = [...new Set([...sample, ...labels.keys()])].map(
    (photo) => `${cell(photo.file)},${cell(labels.get(photo))},${drawn.has(photo) ? "random" : "chosen"}\r\n`,
  );
  const href = URL.createObjectURL(new Blob(["\ufefffile,label,drawn\r\n", ...rows], { type: "text/csv" }));
  Object.assign(make("a", ""), { href, download: words.table }).click();

  const accuracy = data.accuracy ?? 0.95;
  const needed = Math.ceil((1 - 1e-9) / (1 - accuracy)) - 1;
  const advice = `${+(100 * accuracy).toFixed(3)}% needs at least ${needed}, and ${10 * (needed + 1)} are better.`;
  $("enough").textContent = `This uses only the ${counted(sample.length, "photo")} drawn at random. ${advice}`;
  $("saved").showModal();
}

// Browsing

const SORTS = legend
  ? { uncertainty: (photo) => -photo.doubt }
  : { doubt: (photo) => -photo.doubt, novelty: (photo) => -photo.novelty, confidence: (photo) => photo.doubt };
if (photos[0].novelty === null) delete SORTS.novelty;
const ranks = new Map(randomOrder.map((photo, rank) => [photo, rank]));
Object.assign(SORTS, { "random order": (photo) => ranks.get(photo), "file name": () => 0 });
const CARD = { width: 168, caption: 52, gap: 12 };
const cards = new Map();
let isShown = () => true;
let shown = [];

function browse() {
  const order = SORTS[$("sort").value];
  shown = photos.filter(isShown).sort((first, second) => order(first) - order(second));
  $("scroller").scrollTop = 0;
  drawGrid(true);
}

function branch(name, count, test, below) {
  const toggle = Object.assign(make("button", "fold", "›"), { disabled: !below, ariaLabel: `Inside ${name}` });
  const pick = make("button", "pick", make("span", "name", name), make("small", "", count.toLocaleString("en")));
  const inner = make("div", "below");
  toggle.ariaExpanded = "false";
  toggle.onclick = () => {
    toggle.ariaExpanded = String(!inner.childElementCount);
    inner.replaceChildren(...(inner.childElementCount ? [] : below()));
  };
  pick.title = name;
  pick.onclick = () => {
    for (const other of all("[aria-current]")) other.ariaCurrent = null;
    pick.ariaCurrent = "true";
    if (below && !inner.childElementCount) toggle.click();
    $("place").textContent = `${name} · ${counted(count, "photo")}`;
    isShown = test;
    browse();
  };
  return make("div", "", make("div", "branch", toggle, pick), inner);
}

function drawTree() {
  const [exactly, within] = [names.map(() => 0), names.map(() => 0)];
  for (const { answer } of photos) exactly[answer] += 1;
  for (const [node, count] of exactly.entries()) for (const above of path(node)) within[above] += count;
  const inside = (node) => () => {
    const name = kind(node) === "unsure" ? words.unsure : `Only “${names[node]}”`;
    const own = exactly[node] ? [branch(name, exactly[node], (photo) => photo.answer === node)] : [];
    const held = children[node].filter((child) => within[child]);
    return [...own, ...held.sort((a, b) => within[b] - within[a]).map((child) => of(child, names[child]))];
  };
  const of = (node, name) =>
    branch(name, within[node], (photo) => path(photo.answer).includes(node), node >= data.classes && inside(node));
  $("tree").append(of(root, "All photos"));
  $("tree").querySelector(".pick").click();
}

function drawLegend() {
  for (const [name, colour] of legend) {
    const swatch = make("span", "swatch");
    swatch.style.background = colour;
    $("tree").append(make("div", "name below", swatch, name));
  }
  $("path").append(...$("tree").cloneNode(true).children);
  $("place").textContent = counted(photos.length, "image");
  browse();
}

function card(photo) {
  const image = Object.assign(make("img", ""), { src: thumbnail(photo), alt: "", decoding: "async" });
  const answer = make("b", `name ${legend ? "" : kind(photo.answer)}`, legend ? photo.file : names[photo.answer]);
  const figure = $("sort").value === "novelty" ? photo.novelty.toFixed(2) : "";
  let note = make("small", "name", `Uncertainty ${photo.doubt.toFixed(2)}`);
  if (labels.has(photo)) {
    const how = ranks.get(photo) < sample.length ? "random" : "chosen";
    const [look, mark] = isRight(photo) ? ["right", "✓"] : ["wrong", "✗"];
    note = make("small", `name ${look}`, `${mark} ${how}: ${labels.get(photo)}`);
  } else if (!legend) {
    const best = photo.answer === photo.best ? "" : ` ${names[photo.best]}`;
    note.textContent = percent(1 - photo.doubt) + best;
  }
  const button = make("button", "card", image, answer, make("small", "figure", figure), note);
  return Object.assign(button, { title: photo.file, onclick: () => view(photo) });
}

/** Only the rows in and near the window exist, so the number of photos does not matter. */
function drawGrid(anew) {
  if (anew === true) {
    cards.clear();
    $("grid").replaceChildren();
  }
  const { scrollTop, clientHeight } = $("scroller");
  const columns = Math.max(Math.floor($("grid").clientWidth / (CARD.width * (legend ? 2 : 1))), 1);
  const width = $("grid").clientWidth / columns;
  const height = Math.round(width * (legend ? 0.6 : 0.85)) + CARD.caption;
  $("grid").style.height = `${Math.ceil(shown.length / columns) * height}px`;
  const first = Math.max(Math.floor(scrollTop / height) - 1, 0) * columns;
  const end = Math.min((Math.ceil((scrollTop + clientHeight) / height) + 1) * columns, shown.length);
  for (const [place, old] of cards) if ((place < first || place >= end) && cards.delete(place)) old.remove();
  for (let place = end - 1; place >= first; place--) {
    if (cards.has(place)) continue;
    const box = [(place % columns) * width + CARD.gap / 2, Math.floor(place / columns) * height];
    const [left, top, wide, high] = [...box, width - CARD.gap, height - CARD.gap].map((size) => `${size}px`);
    cards.set(place, card(shown[place]));
    Object.assign(cards.get(place).style, { left, top, width: wide, height: high });
    $("grid").insertBefore(cards.get(place), cards.get(place + 1) ?? null); // In the order of the Tab key.
  }
}

// One photo

let current;
let isChecking = false;
let choices = [];
let chosen = 0;

function check() {
  const [photo, following] = randomOrder.slice(sample.length, sample.length + 2);
  if (following) new Image().src = thumbnail(following);
  if (photo) view(photo, true);
  else $("viewer").close();
}

function view(photo, drawn = false) {
  [current, isChecking] = [photo, drawn];
  const place = shown.indexOf(photo);
  const among = place < 0 ? "Photo" : `Photo ${(place + 1).toLocaleString("en")} of ${shown.length.toLocaleString("en")}`;
  $("step").textContent = drawn ? `Random sample: photo ${sample.length + 1}` : among;
  $("large").src = legend ? photo.overlay : thumbnail(photo);
  $("file").textContent = photo.file;
  $("previous").hidden = $("next").hidden = drawn;
  if (legend) $("facts").textContent = `Mean uncertainty: ${photo.doubt.toFixed(2)}`;
  else describe(photo);
  if (!$("viewer").open) $("viewer").showModal();
  $("query").focus();
}

function describe(photo) {
  const steps = path(photo.best).flatMap((node, depth) => {
    const isAnswer = node === photo.answer;
    if (node === root && !isAnswer) return [];
    const share = percent(photo.chances[depth]);
    const name = make(isAnswer ? "b" : "span", `name ${isAnswer ? kind(node) : ""}`, names[node]);
    const step = make("div", "step", name, make("small", "", (isAnswer ? "the answer · " : "") + share));
    step.style.setProperty("--share", share);
    return [step];
  });
  $("path").replaceChildren(...steps);
  $("facts").textContent = photo.novelty === null ? "" : `Novelty ${photo.novelty.toFixed(2)}; 0.5 is usual.`;
  $("query").value = "";
  suggest();
}

function suggest() {
  const typed = $("query").value.trim().replace(/\s+/g, " ");
  const query = fold(typed);
  const none = [words.none, "not in the tree"];
  if (typed) {
    const nodes = [...nodeOf.values()].filter((node) => node !== undefined && kind(node) !== "unsure");
    const known = new Map([
      ...[...labels.values()].map((name) => [name, "new name"]),
      ...nodes.map((node) => [names[node], kind(node)]),
      none,
    ]);
    const rank = ([name]) => {
      const text = fold(name.replace(/^\(|\)$/g, ""));
      const ways = [name === typed, text === query, text.startsWith(query), text.includes(` ${query}`)];
      return [...ways, text.includes(query)].indexOf(true);
    };
    const found = [...known].filter((choice) => rank(choice) >= 0).sort((a, b) => rank(a) - rank(b));
    const isNew = !found.length || rank(found[0]) > 1;
    choices = [...found.slice(0, 30), ...(isNew ? [[typed, "new name"]] : [])];
  } else {
    const likely = [[current.best, 1 - current.doubt], ...current.others];
    const own = labels.has(current) ? [[labels.get(current), "your label"]] : [];
    const rest = [...likely.map(([node, share]) => [names[node], percent(share)]), none];
    choices = [...own, ...rest.filter(([name]) => name !== labels.get(current))];
  }
  $("choices").replaceChildren(
    ...choices.map(([name, note], place) => {
      const row = make("div", "choice", make("span", "name", name), make("small", "", note));
      return Object.assign(row, { id: `choice-${place}`, role: "option", onclick: () => label(name) });
    }),
  );
  choose(0);
}

function choose(place) {
  chosen = (place + choices.length) % choices.length;
  for (const [other, row] of all(".choice").entries()) row.ariaSelected = String(other === chosen);
  $("query").setAttribute("aria-activedescendant", `choice-${chosen}`);
  $(`choice-${chosen}`).scrollIntoView({ block: "nearest" });
}

function move(by) {
  const photo = shown[shown.indexOf(current) + by];
  if (photo && !isChecking) view(photo);
}

function press(event) {
  const isOpen = $("viewer").open;
  const isTyping = isOpen && $("query").value !== "";
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const actions = isTyping || !isOpen ? {} : { ArrowLeft: () => move(-1), ArrowRight: () => move(1) };
  if (event.target === $("query")) {
    // A key that is held down would label photos that nobody has looked at.
    actions.Enter = () => event.repeat || label(choices[chosen][0]);
    Object.assign(actions, { ArrowDown: () => choose(chosen + 1), ArrowUp: () => choose(chosen - 1) });
  }
  const action = isUndo && !(isTyping || legend || $("saved").open) ? undo : actions[event.key];
  if (action && !event.isComposing) {
    event.preventDefault();
    action();
  }
}

// The start

document.title = $("title").textContent = `Answers for ${data.title}`;
const pieces = data.about.join(" ").split("`");
$("about").append(...pieces.map((text, place) => (place % 2 ? make("code", "", text) : text)));
[$("calibrate").textContent, $("fit").textContent] = data.commands;
$("elsewhere").hidden = !data.commands.join().includes("PATH/TO");
$("training").hidden = data.commands.length < 2;
$("sort").append(...Object.keys(SORTS).map((name) => new Option(name)));
$("sort").onchange = browse;
$("scroller").onscroll = drawGrid;
$("check").onclick = check;
$("save").onclick = save;
$("clear").onclick = clear;
$("query").oninput = suggest;
$("previous").onclick = () => move(-1);
$("next").onclick = () => move(1);
for (const button of all(".undo")) button.onclick = undo;
addEventListener("keydown", press);
addEventListener("resize", () => drawGrid(true));
document.body.classList.toggle("overlays", Boolean(legend));
if (legend) drawLegend();
else {
  addEventListener("storage", load); // Another tab has changed the work.
  load();
  drawTree();
}
