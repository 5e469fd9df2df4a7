// The side panel, which describes what is selected.

const heading = (text) => make('h3', {}, text);
const paragraph = (...parts) => make('p', {}, parts);

/** Nothing if there are no items. A long list starts folded. */
function listing(title, items, partsOf) {
  const fold = 12;
  const itemsOf = (some) => some.map((item) => make('li', {}, partsOf(item)));
  const rest = make(
      'li', {},
      link(
          `Show all ${number(items.length)}`,
          () => rest.replaceWith(make('ul', {}, itemsOf(items.slice(fold))))));
  return items.length > 0 &&
      [heading(title), make('ul', {}, itemsOf(items.slice(0, fold)), items.length > fold && rest)];
}

function vertexLink(side, index) {
  const {label, name} = data[side][index];
  return [link(label, () => select(side, index)), ' ', faint(name)];
}

const patternLink = (name) =>
    link(name, () => selectPattern(data.patterns.find((pattern) => pattern.name === name)));

function factsTable(rows) {
  return make(
      'table', {},
      rows.map(
          ([name, value]) =>
              make('tr', {}, make('th', {}, name), make('td', {className: 'number'}, value))));
}

function memoryDetails({name, capacity, used, buffers}) {
  const shades = ['#8fbcf0', '#8fd6a8', '#f5c56b', '#c7a9f0', '#7fd6d9', '#f0a9d3'];
  return [
    paragraph(
        `${name}: ${sizeText(used)} of ${sizeText(capacity)} `,
        faint(capacity > 0 ? `(${Math.round(100 * used / capacity)}%)` : '')),
    meter(
        Math.max(capacity, used),
        buffers.map(([buffer, offset,
                      size]) => [offset, size, shades[buffer % shades.length], `b${buffer}`]))
  ];
}

function loopsTable(loops) {
  const row = (name, values) => make(
      'tr', {}, make('th', {}, name),
      values.map((value) => make('td', {className: 'number'}, String(value))));
  return make(
      'table', {className: 'loops'}, row('loop', loops.map((_, axis) => `i${axis}`)),
      ['extent', 'block', 'tile'].map((name, at) => row(name, loops.map((loop) => loop[at]))));
}

function kernelDetails(kernel) {
  const {code} = kernel;
  return [
    kernel.fallback !== '' && [heading(`Falls back to ${code.kind}`), paragraph(kernel.fallback)],
    heading('Kernel'),
    factsTable([
      ['kind', code.kind], ['scope', kernel.pattern ? patternLink(kernel.pattern) : 'none'],
      ['launches', `${counted(kernel.tasks.length, 'task')} of ${counted(code.blocks, 'block')}`],
      ['off chip', sizeText(kernel.traffic)], ['estimated cycles', number(kernel.cycles)],
      [`${timeKind} time`, timeText(kernel.duration)]
    ]),
    code.loops.length > 0 &&
        [
          heading(kernel.tasks.length > 1 ? 'Tiling of the first slice' : 'Tiling'),
          loopsTable(code.loops), paragraph(`It is bound by ${kernel.bound}, with ${kernel.tiles}.`)
        ],
    code.memories.length > 0 && [heading('On each core'), code.memories.map(memoryDetails)],
    listing('Stands for', kernel.twins, (node) => vertexLink('before', node)),
    make(
        'details', {}, make('summary', {}, 'Tile program'),
        make('pre', {}, [code.signature, ...code.listing].join('\n'))),
  ];
}

function nodeDetails(node, index) {
  const sitesIn = (list) => data.patterns.flatMap(
      (pattern) => pattern[list]
                       .filter((site) => site.nodes.includes(index))
                       .map((site) => ({pattern, site})));
  return [
    listing('Runs in', node.twins, (kernel) => vertexLink('after', kernel)),
    node.twins.length === 0 &&
        [
          heading('No kernel'),
          paragraph(
              node.isView ? 'It is a view: its readers and writers use strides in its place.' :
                            'A rule removed it, or made it part of a view or a constant.')
        ],
    listing('Constants and attributes', node.details, (detail) => detail),
    listing('Patterns applied', sitesIn('hits'), ({pattern}) => patternLink(pattern.name)),
    listing(
        'Near misses', sitesIn('misses'),
        ({pattern, site}) => [patternLink(pattern.name), ' ', faint(site.reason)]),
  ];
}

function vertexDetails({side, index}) {
  const vertex = data[side][index];
  const kernel = kernelOf(side, index);
  return [
    make('h2', {}, swatch(kernel?.colour), vertex.label),
    paragraph(vertex.name),
    paragraph(faint(vertex.type)),
    side === 'after' && index < kernels.length && kernelDetails(vertex),
    side === 'before' && index < data.nodeCount && nodeDetails(vertex, index),
    listing('Reads', vertex.sources, (source) => vertexLink(side, source)),
    listing('Read by', panes[side].layout.readers[index], (reader) => vertexLink(side, reader)),
  ];
}

function patternDetails(pattern) {
  const {name, kind, enabled, matched, applied, source, hits, misses, missCount} = pattern;
  const siteLink = (site) => site.nodes.length === 0 ? site.name : link(site.name, () => {
    select(
        'before', site.nodes.find((node) => data.before[node].name === site.name) ?? site.nodes[0]);
    showView('graph');
  });
  return [
    make('h2', {}, name),
    paragraph(faint(
        enabled ? `${kind}; matched ${number(matched)}, applied ${number(applied)}` :
                  `${kind}; turned off`)),
    make('pre', {className: 'source'}, source),
    listing(
        kind === 'rule' ? 'Applied at' : `In the plan: ${counted(hits.length, 'kernel')}`, hits,
        siteLink),
    listing(
        missCount > misses.length ? `The nearest ${misses.length} of ${number(missCount)} misses` :
                                    'Near misses',
        misses, (miss) => [siteLink(miss), make('br'), faint(miss.reason)]),
  ];
}

function guide() {
  const slowest = [...kernels].sort((a, b) => b.duration - a.duration).slice(0, 8);
  return [
    make('h2', {}, 'Nothing is selected'),
    paragraph(faint(
        'Click a node, a kernel, a row or a bar. Scroll or drag to move, and hold Ctrl ' +
        'to zoom. In the search box, Enter goes to the next result.')),
    listing(
        `Slowest kernels, ${timeKind}`, slowest,
        (kernel) => [`${timeText(kernel.duration)} `, vertexLink('after', kernel.index)]),
  ];
}

function showDetails() {
  const {subject} = state;
  byId('details').replaceChildren(make(
      'div', {},
      !subject            ? guide() :
          subject.pattern ? patternDetails(subject.pattern) :
                            vertexDetails(subject)));
  byId('details').scrollTop = 0;
}
