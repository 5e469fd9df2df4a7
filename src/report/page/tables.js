// The views that are lists.

/**
 * A table that sorts by its headings, follows the search, and shows its rows a page at a time.
 * A column is {heading, value, cell, className}; `rules` has choose, isChosen and isFound.
 */
function table(items, columns, rules, sortedBy = null) {
  const pageSize = 300;
  const view = {column: sortedBy, descending: true, limit: pageSize, rows: []};
  const body = make('tbody');
  const footer = make('p');
  const headings = columns.map((column) => {
    const button = make('button', {onclick: () => sortBy(column)}, column.heading);
    return make('th', {className: column.className ?? ''}, button);
  });

  function sortBy(column) {
    view.descending = view.column === column ? !view.descending : column.className === 'number';
    view.column = column;
    fill();
  }

  function rowOf(item) {
    const row = make('tr', {tabIndex: 0, onclick: () => rules.choose(item)});
    row.onkeydown = (event) => {
      if (event.key === 'Enter') row.click();
    };
    for (const {value, cell = value, className = ''} of columns)
      row.append(
          make('td', {className, title: className === 'number' ? '' : value(item)}, cell(item)));
    return row;
  }

  const mark = () =>
      view.rows.forEach(([item, row]) => row.classList.toggle('chosen', rules.isChosen(item)));

  function fill() {
    const shown = items.filter((item) => !state.query || rules.isFound(item));
    const {column, descending} = view;
    if (column) {
      shown.sort(
          (a, b) => (descending ? -1 : 1) *
              ((column.value(a) > column.value(b)) - (column.value(a) < column.value(b))));
    }
    const direction = descending ? 'descending' : 'ascending';
    headings.forEach((heading, at) => heading.ariaSort = columns[at] === column ? direction : null);
    view.rows = shown.slice(0, view.limit).map((item) => [item, rowOf(item)]);
    body.replaceChildren();
    for (const [, row] of view.rows) body.append(row);
    const more = () => {
      view.limit *= 4;
      fill();
    };
    footer.replaceChildren();
    if (shown.length < items.length)
      footer.append(`The search leaves ${number(shown.length)} of ${number(items.length)}. `);
    if (shown.length > view.limit)
      footer.append(link(`Show more of the ${number(shown.length)}`, more));
    mark();
  }

  state.listeners.push((change) => change.search ? fill() : mark());
  fill();
  return [make('table', {}, make('thead', {}, make('tr', {}, headings)), body), footer];
}

const numbers = (heading, value, text = number) =>
    ({heading, value, cell: (item) => text(value(item)), className: 'number'});

const kernelRules = {
  choose: (kernel) => select('after', kernel.index),
  isChosen: (kernel) => state.chosen.after.has(kernel.index),
  isFound: (kernel) => state.found.after.has(kernel.index),
};
const kernelColumns = {
  index: numbers('#', (kernel) => kernel.index),
  label: {
    heading: 'Kernel',
    value: (kernel) => kernel.label,
    cell: (kernel) => [swatch(kernel.colour), kernel.label]
  },
  name: {heading: 'Node', value: (kernel) => kernel.name, className: 'stretch'},
  tasks: numbers('Tasks', (kernel) => kernel.tasks.length),
  tile: {
    heading: 'Tile',
    value: (kernel) => kernel.code.loops.map(([, , tile]) => tile).join('\u00d7')
  },
  ub: numbers(
      'UB', (kernel) => kernel.code.ub,
      (used) => [sizeText(used), meter(data.target.ub, [[0, used, colours.accent]])]),
  traffic: numbers('Off chip', (kernel) => kernel.traffic, sizeText),
  time: numbers(data.measured ? 'Measured' : 'Estimated', (kernel) => kernel.duration, timeText),
};

function kernelsView() {
  return table(kernels, Object.values(kernelColumns), kernelRules);
}

function trafficView() {
  const {index, label, name, traffic} = kernelColumns;
  const share = numbers(
      'Share', (kernel) => kernel.traffic / Math.max(1, data.summary.traffic),
      (part) => `${(100 * part).toFixed(1)}%`);
  return [
    trafficCharts(),
    table(
        kernels.filter((kernel) => kernel.traffic > 0), [index, label, name, traffic, share],
        kernelRules, traffic)
  ];
}

const fallbacks = kernels.filter((kernel) => kernel.fallback);

function fallbacksView() {
  if (fallbacks.length === 0)
    return make('p', {}, 'No kernel falls back to the host or a scalar CPU.');
  const {index, label, name, time} = kernelColumns;
  const place = {heading: 'Runs on', value: (kernel) => kernel.code.kind};
  const reason = {heading: 'Because', value: (kernel) => kernel.fallback, className: 'prose'};
  return table(fallbacks, [index, label, name, place, reason, time], kernelRules);
}

function patternsView() {
  const ordered =
      [...data.patterns].sort((a, b) => b.applied - a.applied || b.missCount - a.missCount);
  const columns = [
    {
      heading: 'Pattern',
      value: (pattern) => pattern.name,
      cell: (pattern) => [pattern.name, !pattern.enabled && faint(' (off)')]
    },
    {heading: 'Kind', value: (pattern) => pattern.kind},
    numbers('Matched', (pattern) => pattern.matched),
    numbers('Applied', (pattern) => pattern.applied),
    numbers('Near misses', (pattern) => pattern.missCount),
    {
      heading: 'The nearest',
      value: (pattern) => pattern.misses[0]?.reason ?? '',
      className: 'stretch'
    },
  ];
  const isAtFound = (site) => site.nodes.some((node) => state.found.before.has(node));
  return [
    make(
        'p', {},
        'Choose a pattern for its hits and near misses. A match is not applied if its rule ' +
            'declines, or if its scope or stride does not fit or pay.'),
    table(ordered, columns, {
      choose: selectPattern,
      isChosen: (pattern) => state.subject?.pattern === pattern,
      isFound: (pattern) => pattern.name.toLowerCase().includes(state.query) ||
          pattern.hits.some(isAtFound) || pattern.misses.some(isAtFound),
    })
  ];
}
