// The timeline, the step's summary, and the keys.

const STEP_WIDTH = 132;
const MAX_PAGES = 6;
const MAX_TILES = 160;
const MAX_SENTENCES = 8;

/** @param {string} id @returns {HTMLElement} */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Run[]} */
const runs = JSON.parse(part("data").textContent ?? "");
const slider = /** @type {HTMLInputElement} */ (part("slider"));
const menu = /** @type {HTMLSelectElement} */ (part("runs"));
let film = new Film(runs[0]);
let showsAll = false;
/** @type {Set<string>} The pages that the reader has asked to keep in view. */
const kept = new Set();

/** Only the steps that fit across the window are drawn, so that a long run costs no more than a short one. @returns {void} */
function drawLanes() {
  const { frames, lanes } = film.run;
  const count = Math.max(3, Math.floor(part("lanes").clientWidth / STEP_WIDTH) - 1);
  const first = Math.max(0, Math.min(film.at - (count >> 1), frames.length - count));
  const boxes = frames.slice(first, first + count).map((step, column) => {
    const at = first + column;
    const isGuilty = film.run.violation && at === frames.length - 1;
    const marks = [at === film.at && "now", step.status && "stopped", isGuilty && "guilty", step.changes.length && "writes"];
    const box = button(step.sql, `box ${marks.filter(Boolean).join(" ")}`, () => go(at));
    box.title = `step ${step.number}: ${step.sql}${step.status && ` (${step.status})`}`;
    box.style.gridArea = `${step.lane + 1} / ${column + 2}`;
    return box;
  });
  const labels = lanes.map((name, at) => {
    const label = element("div", "lane", element("span", "", name));
    label.style.gridArea = `${at + 1} / 1 / auto / -1`;
    return label;
  });
  part("lanes").style.gridTemplateColumns = `90px repeat(${count}, minmax(0, 1fr))`;
  part("lanes").replaceChildren(...labels, ...boxes);
}

/** @param {Line | null | undefined} old @param {Line | undefined} line @returns {string} */
function lineChange(old, line) {
  const isTuple = (/** @type {Line | null | undefined} */ it) => it?.length === FIELDS.length + 2;
  if (!line) return "cut off";
  if (!isTuple(line)) return `now ${line[2]}`;
  if (!old || !isTuple(old)) return `new tuple (${line[6]})`;
  const differences = FIELDS.map((name, at) => [name, old[at + 2], line[at + 2]]).filter((it) => it[1] !== it[2]);
  return differences.map(([name, was, is]) => `${name} ${was || "none"} → ${is || "none"}`).join(", ");
}

/** @param {Map<string, Map<string, Cell | null>>} before @returns {Generator<string>} what this step did */
function* sentences(before) {
  for (const [page, cells] of before) {
    const [now, block] = [film.pages.get(page), page.split("/")[1]];
    if (!now?.has("header")) {
      yield `${film.title(page)}: gone`;
      continue;
    }
    const [was, is] = /** @type {Header[]} */ ([cells.get("header"), now.get("header")]);
    if (was === null) yield `${film.title(page)}: new page`;
    if (was && was[1] !== is[1]) yield `${film.title(page)}: map ${was[1]} → ${is[1]}`;
    for (const [name, old] of [...cells].filter((it) => Number(it[0])).sort((a, b) => Number(a[0]) - Number(b[0]))) {
      const change = lineChange(/** @type {Line | null} */ (old), /** @type {Line | undefined} */ (now.get(name)));
      if (change) yield `${film.relation(page).name} (${block},${name}): ${change}`;
    }
    for (const { index, key, offset, fate } of film.entries(page, cells).filter((it) => it.fate)) {
      yield `${film.run.relations[index].name}: entry ${key} for (${block},${offset}) ${fate}`;
    }
  }
}

/** @param {Map<string, Map<string, Cell | null>>} before @returns {void} */
function drawStep(before) {
  const { number, lane, name, line, sql, status, output } = film.step;
  const facts = [film.run.lanes[lane], name, line && `line ${line}`, status].filter(Boolean);
  part("step").replaceChildren(`Step ${number} of ${film.run.frames.at(-1)?.number}`, element("small", "", facts.join(", ")));
  part("sql").textContent = sql;
  part("output").textContent = output;
  const all = [];
  for (const sentence of sentences(before)) if (all.push(sentence) > MAX_SENTENCES) break;
  if (all.length > MAX_SENTENCES) all[MAX_SENTENCES] = "and more";
  if (!all.length) all.push(before.size ? "only page headers changed" : "no page changed");
  const row = film.violation?.row;
  const items = all.map((text) => element("li", "", text));
  part("changes").replaceChildren(...items, ...(row ? [element("li", "guilty", `the row involved: ${row}`)] : []));
}

/** @param {string[]} pages in order @param {string[]} shown @param {Map<string, unknown>} before @returns {void} */
function drawRelations(pages, shown, before) {
  const drawTile = (/** @type {string} */ page) => {
    const [about, map] = /** @type {Header} */ (film.pages.get(page)?.get("header") ?? ["does not exist", "none"]);
    const pinners = film.pinners(page);
    const marks = [before.has(page) && "changed", pinners.length && "pinned", shown.includes(page) && "shown", kept.has(page) && "kept"];
    const tile = button(page.split("/")[1], `tile ${map.replace(" ", "-")} ${marks.filter(Boolean).join(" ")}`, () => {
      if (!kept.delete(page)) kept.add(page);
      go(film.at);
    });
    tile.toggleAttribute("disabled", !film.relation(page).heap);
    tile.title = [`${film.title(page)}: ${about}`, ...pinners.map((name) => `pinned by ${name}`)].join("; ");
    return tile;
  };
  const numbers = [...new Set(pages.map((page) => parseInt(page)))];
  const rows = numbers.map((number) => {
    const { name, heap, standby } = film.run.relations[number];
    const own = pages.filter((page) => parseInt(page) === number);
    const tiles = own.filter((page, at) => at < MAX_TILES || showsAll || shown.includes(page) || film.pinners(page).length);
    const note = own.length >= film.run.blocks ? ` (the first ${film.run.blocks} blocks are drawn)` : "";
    const label = element("h3", heap ? "" : `hue${number % 6}`, name + (standby ? " on the standby" : "") + note);
    return element("div", "", label, ...tiles.map(drawTile), tiles.length < own.length ? " …" : "");
  });
  const legend = "Click a table's block to keep it in view. Green: all-visible. Blue: all-frozen. Dot: pinned.";
  part("relations").replaceChildren(...rows, element("p", "", pages.length ? legend : "There are no pages."));
}

/** @param {number} at @returns {void} */
function go(at) {
  film.seek(at);
  const before = film.before();
  const place = (/** @type {string} */ page) => parseInt(page) * 2 ** 32 + Number(page.split("/")[1]);
  const inOrder = (/** @type {string[]} */ pages) => pages.sort((a, b) => place(a) - place(b));
  const pages = inOrder([...film.pages.keys()]);
  const wanted = [...(film.violation?.pages ?? []), ...kept, ...before.keys(), ...film.step.pins.map((pin) => pin[1])];
  const drawable = (/** @type {string[]} */ some) => [...new Set(some)].filter((it) => film.pages.has(it) && film.relation(it).heap);
  // What the step is about comes first, and others fill the room that is left.
  const first = inOrder(drawable(wanted).slice(0, MAX_PAGES));
  const shown = drawable(pages).length <= 2 ? drawable(pages) : drawable([...first, ...pages]).slice(0, MAX_PAGES);
  drawLanes();
  drawStep(before);
  drawRelations(pages, shown, before);
  part("pages").replaceChildren(...shown.map((page) => drawPage(film, page, before.get(page) ?? new Map(), showsAll, toggleAll)));
  slider.value = String(film.at);
}

/** @returns {void} */
function toggleAll() {
  showsAll = !showsAll;
  go(film.at);
}

/** Goes to the nearest step in a direction that changed a page. @param {number} direction @returns {void} */
function goToChange(direction) {
  let at = film.at + direction;
  while (film.run.frames[at]?.changes.length === 0) at += direction;
  go(at);
}

/** @param {number} number the position of a run in `runs` @returns {void} */
function openRun(number) {
  const { frames, violation, checked } = runs[number];
  film = new Film(runs[number]);
  kept.clear();
  menu.selectedIndex = number;
  const skipped = frames[0]?.number > 1 ? `; the steps before ${frames[0].number} are left out` : "";
  part("verdict").textContent = (violation?.title ?? (checked ? "every invariant held" : "not checked")) + skipped;
  part("verdict").className = violation ? "guilty" : "";
  part("report").textContent = violation?.report ?? "";
  part("more").hidden = !violation;
  for (const it of document.querySelectorAll("nav, main")) it.toggleAttribute("hidden", !frames.length);
  slider.max = String(frames.length - 1);
  // A teardown usually drops the tables, so a run that held opens before that.
  const lastNamed = violation ? -1 : frames.map((step) => step.name !== null).lastIndexOf(true);
  if (frames.length) go(lastNamed < 0 ? Infinity : lastNamed);
}

/** @type {Map<string, () => void>} */
const actions = new Map([
  ["ArrowLeft", () => go(film.at - 1)],
  ["ArrowRight", () => go(film.at + 1)],
  ["PageUp", () => go(film.at - 100)],
  ["PageDown", () => go(film.at + 100)],
  ["Home", () => go(0)],
  ["End", () => go(Infinity)],
  ["p", () => goToChange(-1)],
  ["n", () => goToChange(1)],
  ["a", toggleAll],
]);

document.addEventListener("keydown", (event) => {
  const action = actions.get(event.key);
  if (!action || film.at < 0 || event.target === menu || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
window.addEventListener("resize", () => film.at >= 0 && drawLanes());
slider.addEventListener("input", () => go(Number(slider.value)));
part("back").addEventListener("click", () => go(film.at - 1));
part("forward").addEventListener("click", () => go(film.at + 1));
part("verdict").addEventListener("click", () => film.at >= 0 && go(Infinity));
menu.addEventListener("change", () => {
  openRun(menu.selectedIndex);
  menu.blur();
});
menu.append(...runs.map((run) => new Option(run.title)));
openRun(Math.max(0, runs.findIndex((run) => run.violation)));
