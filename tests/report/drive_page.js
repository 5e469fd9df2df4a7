// Appended to a report, this clicks and types in it, and then replaces it with a verdict.

const failures = [];
addEventListener('error', (event) => failures.push(event.message));

function expect(what, actual, wanted = true) {
  if (JSON.stringify(actual) !== JSON.stringify(wanted))
    failures.push(`${what}: ${JSON.stringify(actual)}, not ${JSON.stringify(wanted)}`);
}

const all = (selector) => [...document.querySelectorAll(selector)];
const textsOf = (selector) => all(selector).map((element) => element.textContent);
const panelText = () => byId('details').textContent;
const push = (selector, text) =>
    all(selector).find((button) => button.textContent.startsWith(text)).click();
const openTab = (title) => push('#tabs button', title);
const pressKey = (element, key) =>
    element.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));

function type(query) {
  byId('search').value = query;
  byId('search').dispatchEvent(new Event('input'));
}

function eventAt(surface, {x, y}) {
  const {left, top} = surface.canvas.getBoundingClientRect();
  return {clientX: left + x, clientY: top + y, cancelable: true};
}

function clickAt(surface, point) {
  for (const kind of ['pointerdown', 'pointerup'])
    surface.canvas.dispatchEvent(new PointerEvent(kind, eventAt(surface, point)));
}

/** The texts that a canvas draws now. */
function paintedTexts(surface) {
  const texts = [];
  surface.pen.fillText = (text) => texts.push(text);
  surface.paintNow();
  delete surface.pen.fillText;
  return texts;
}

function colourAt(surface, {x, y}) {
  const channels = surface.pen.getImageData(x * devicePixelRatio, y * devicePixelRatio, 1, 1).data;
  return '#' +
      [...channels.slice(0, 3)].map((value) => value.toString(16).padStart(2, '0')).join('');
}

function checkLayout(pane) {
  const {places} = pane.layout;
  expect('no two boxes coincide', new Set(places.map(({x, y}) => `${x} ${y}`)).size, places.length);
  expect(
      'edges point down',
      pane.vertices.every(
          (vertex, index) => vertex.sources.every((source) => places[source].y < places[index].y)));
}

function checkNames(bytes) {
  const names = JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes)));
  expect('the title', byId('title').textContent, `${names[0]} on ascend310`);
  for (const name of names) {
    type(name);
    pressKey(byId('search'), 'Enter');
    expect('the panel of a node', textsOf('#details p')[0], name);
  }
  type('');
  expect('a name in the graph', paintedTexts(panes.before).includes('nul\\x00after'));
  for (const tab of textsOf('#tabs button')) openTab(tab);
  const fallen = names.filter((_, index) => index % 3 === 2);
  expect('the fall-backs', textsOf('#fallbacks td:nth-child(3)'), fallen);
  expect(
      'their reasons', textsOf('#fallbacks td:nth-child(5)').every((text) => text.includes('Sin')));
  for (const row of all('tbody tr')) row.click();
  expect('a name that ran', window.ran ?? 0, 0);
  expect('elements that load or run', all('script, img, link, iframe, [src], [href]').length, 3);
}

function checkGraphs() {
  const {before, after} = panes;
  [before, after].forEach(checkLayout);
  expect('the start is readable', paintedTexts(before).includes('BatchNormalization'));
  after.paintNow();
  clickAt(after, after.toCanvas(0));
  expect(
      'the nodes of a kernel',
      [...state.chosen.before].map((node) => data.before[node].name).slice(0, 3),
      ['Conv_0', 'BatchNormalization_1', 'Relu_2']);
  expect('its tile and UB', /tile.*UB: [\d.]+ KiB of 256 KiB/s.test(panelText()));
  before.paintNow();
  const conv = before.toCanvas(0);
  expect(
      'a node has the colour of its scope',
      colourAt(before, {x: conv.x - 55 * before.scale, y: conv.y}), kernels[0].colour);

  type('matmul_');
  pressKey(byId('search'), 'Enter');
  expect(
      'the search scrolls both graphs',
      [paintedTexts(before).includes('MatMul'), paintedTexts(after).includes('Linear')],
      [true, true]);
  type('');

  push('.pane button', 'Fit');
  before.paintNow();
  expect('all fits', data.before.every((_, index) => before.toCanvas(index) !== null));
  expect('in columns', before.columns > 1);
  clickAt(before, before.toCanvas(100));
  expect('a click in a later column', textsOf('#details p')[0], data.before[100].name);
  const point = before.toCanvas(100);
  for (let turn = 0; turn < 8; turn++) {
    before.canvas.dispatchEvent(
        new WheelEvent('wheel', {...eventAt(before, point), deltaY: -100, ctrlKey: true}));
  }
  expect('zoom keeps its place', paintedTexts(before).includes(data.before[100].name));
}

function checkTables(kernelCount) {
  openTab('Kernels');
  expect('a row for each kernel', all('#kernels tbody tr').length, kernelCount);
  push('#kernels th button', 'Off chip');
  all('#kernels tbody tr')[0].click();
  expect(
      'sorted by traffic', kernels[state.subject.index].traffic,
      largest(kernels, (kernel) => kernel.traffic));
  type('maxpool');
  expect('the search filters', all('#kernels tbody tr').length, 1);
  type('');

  openTab('Patterns');
  all('#patterns tbody tr')[0].click();
  expect('the commonest pattern', panelText().includes('rule; matched 53, applied 53'));
  all('#patterns tbody tr').find((row) => row.cells[4].textContent !== '0').click();
  expect('near misses', textsOf('#details h3').includes('Near misses'));
  all('#details ul').at(-1).querySelector('.link').click();
  expect(
      'a site leads to the graph', [byId('graph').hidden, state.subject.side], [false, 'before']);
  pressKey(document.body, 'Escape');
  expect('Escape lets go', state.subject, null);
}

function checkCharts(floor) {
  openTab('Memory');
  expect('the charts of memory', textsOf('#memory h2'), ['Arena', 'L2', 'UB']);
  for (const chart of charts) {
    const area = ({first, last, size}) => (last + 1 - first) * size;
    const block = chart.blocks.reduce((best, next) => area(next) > area(best) ? next : best);
    chart.show(block.first, 20);
    selectNothing();
    chart.paintNow();
    const point = {
      x: chartMargin.left + (block.first - shownTasks.first + 0.5) * chart.taskWidth,
      y: chart.height - chartMargin.bottom - (block.start + block.size / 3) * chart.byteHeight
    };
    expect(
        'a block is painted', colourAt(chart, point),
        block.colour ?? tasks[block.first].kernel.colour);
    clickAt(chart, point);
    expect('and leads to its kernel', state.subject.index, tasks[block.first].kernel.index);
  }
  openTab('Traffic');
  expect('the floor', paintedTexts(charts[3]).includes(`floor: ${floor}`));
  expect('the traffic adds up', charts[3].blocks.at(-1).size, data.summary.traffic);
}

function checkResnet(kernelCount, floor) {
  checkGraphs();
  checkTables(kernelCount);
  checkCharts(floor);
}

function drive(scenario) {
  try {
    scenario();
  } catch (error) {
    failures.push(error.stack);
  }
  document.body.replaceChildren(make('output', {}, failures.join('\n') || 'passed'));
}
