// Puts the page together.

function showHeader() {
  const {title, target, summary} = data;
  document.title = `${title || 'Plan'} on ${target.name}: fusile report`;
  byId('title').textContent = `${title || 'Plan'} on ${target.name}`;
  byId('target').textContent = `${counted(target.cores, 'core')}, ` +
      (target.streaming ? 'streams in place of UB, ' : `${sizeText(target.ub)} of UB each, `) +
      (target.l2 > 0 ? `${sizeText(target.l2)} of L2` : 'no L2');
  const times = (bytes, bound, name) =>
      bound > 0 ? `, ${(bytes / bound).toFixed(2)} \u00d7 ${name}` : '';
  const figures = [
    [
      `${number(summary.nodes)} \u2192 ${number(summary.kernels)}`,
      `nodes to kernels, ${counted(tasks.length, 'task')}`
    ],
    [sizeText(summary.ubPeak), 'UB at most'],
    [sizeText(summary.arena), 'arena' + times(summary.arena, summary.arenaBound, 'live peak')],
    [sizeText(summary.traffic), 'off chip' + times(summary.traffic, summary.floor, 'floor')],
    [timeText(largest(tasks, (task) => task.start + task.duration)), timeKind],
  ];
  byId('figures').append(...figures.map(
      ([value, text]) => make('div', {}, make('b', {}, value), make('span', {}, text))));
}

function showLegend() {
  const entries = new Map(kernels.map(
      (kernel) => [kernel.fallback ? 'falls back' : kernel.pattern || 'no scope', kernel]));
  byId('legend').append(
      ...[...entries].map(
          ([text, {colour, pattern}]) =>
              make('span', {}, swatch(colour), pattern ? patternLink(pattern) : text)),
      make('span', {}, swatch(), 'no kernel'));
}

const folded = data.summary.nodes - data.nodeCount;
const portCopies = kernels.length - data.summary.kernels;
const panes = {
  before: new GraphPane(
      'before', 'Before',
      counted(data.nodeCount, 'node') + (folded > 0 ? `; ${number(folded)} more folded away` : '')),
  after: new GraphPane(
      'after', 'After',
      counted(data.summary.kernels, 'kernel') +
          (portCopies > 0 ? `, and ${number(portCopies)} to lay out ports` : '')),
};

/** Each is built when it is first shown. */
const views = {
  graph: {title: 'Graph'},
  patterns: {title: 'Patterns', build: patternsView},
  kernels: {title: 'Kernels', build: kernelsView},
  memory: {title: 'Memory', build: memoryView},
  traffic: {title: 'Traffic', build: trafficView},
  fallbacks: {title: `Fall-backs (${number(fallbacks.length)})`, build: fallbacksView},
};

function showView(wanted) {
  for (const [name, view] of Object.entries(views)) {
    byId(name).hidden = name !== wanted;
    view.tab.ariaSelected = name === wanted;
    if (name !== wanted || !view.build) continue;
    byId(name).append(...[view.build()].flat(Infinity));
    view.build = null;
  }
}

/** Goes through the nodes that are found, and then through the kernels that have none of them. */
function stepThroughFound(by) {
  const {before, after} = state.found;
  const results = [
    ...[...before].map((index) => ({side: 'before', index})),
    ...[...after]
        .filter((index) => !data.after[index].twins.some((node) => before.has(node)))
        .map((index) => ({side: 'after', index}))
  ];
  if (results.length === 0) return;
  const at = results.findIndex(
      ({side, index}) => side === state.subject?.side && index === state.subject.index);
  const next = at < 0 ? 0 : (at + by + results.length) % results.length;
  select(results[next].side, results[next].index);
  byId('found').textContent = `${number(next + 1)} of ${number(results.length)}`;
}

function start() {
  showHeader();
  showLegend();
  showDetails();
  byId('panes').append(panes.before.element, panes.after.element);
  for (const [name, view] of Object.entries(views)) {
    view.tab = make('button', {role: 'tab', onclick: () => showView(name)}, view.title);
    byId('tabs').append(view.tab);
  }
  showView('graph');
  state.listeners.push((change) => change.selection && showDetails());

  const field = byId('search');
  field.oninput = () => {
    search(field.value);
    const {before, after} = state.found;
    byId('found').textContent =
        state.query && `${number(before.size)} before, ${number(after.size)} after`;
  };
  field.onkeydown = (event) => {
    if (event.key === 'Enter') stepThroughFound(event.shiftKey ? -1 : 1);
  };
  document.onkeydown = (event) => {
    if (event.target === field) return;
    if (event.key === 'Escape') selectNothing();
    if (event.key !== '/') return;
    event.preventDefault();
    field.select();
    field.focus();
  };
}

start();
