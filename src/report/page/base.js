// The data, the selection, and what all views share. Names only ever become text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const colours = {
  ink: '#1c2430',
  faint: '#5d6879',
  line: '#aab3c2',
  grid: '#e6eaf0',
  accent: '#1f5fd0',
  found: '#e07b00',
  limit: '#c2362f'
};
const font = (size, weight = '') => `${weight} ${size}px system-ui, sans-serif`;

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const largest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);
const number = new Intl.NumberFormat('en', {maximumFractionDigits: 0}).format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Rounds up, as the command does. */
function sizeText(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB'];
  let unit = 0;
  while (unit < 3 && bytes >= 1024 ** (unit + 1)) unit++;
  return `${Math.ceil(bytes * 10 / 1024 ** unit) / 10} ${units[unit]}`;
}

function timeText(nanoseconds) {
  const [unit, scale] = nanoseconds >= 1e9 ? ['s', 1e9] :
      nanoseconds >= 1e6                   ? ['ms', 1e6] :
                                             ['\u00b5s', 1e3];
  return `${Number((nanoseconds / scale).toPrecision(3))} ${unit}`;
}

/** An element. Strings among the children become text; null and false are left out. */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== false) element.append(child);
  }
  return element;
}

const faint = (text) => make('span', {className: 'faint'}, text);
const link = (text, onclick) => make('button', {className: 'link', onclick}, text);
const swatch = (colour) => make(
    'i',
    colour ? {className: 'swatch', style: `background: ${colour}`} : {className: 'swatch hollow'});

/** A bar of `capacity` bytes, with `parts` as [start, size, colour, text]. */
function meter(capacity, parts) {
  return make(
      'div', {className: 'meter'},
      parts.map(
          ([start, size, colour, text = '']) => make(
              'i', {
                title: `${text} ${sizeText(size)}`,
                style: `left: ${100 * start / capacity}%; width: ${100 * size / capacity}%;
                background: ${colour}`,
              },
              size > capacity / 14 && text)));
}

const tasks =
    data.tasks.map(([traffic, cycles, start, duration]) => ({traffic, cycles, start, duration}));
const kernels = data.kernels.map((kernel, index) => Object.assign(data.after[index], kernel, {
  index,
  code: data.codes[kernel.code],
  traffic: sum(kernel.tasks, (task) => tasks[task].traffic),
  cycles: sum(kernel.tasks, (task) => tasks[task].cycles),
  duration: sum(kernel.tasks, (task) => tasks[task].duration),
}));
for (const kernel of kernels) {
  for (const task of kernel.tasks) tasks[task].kernel = kernel;
}
const timeKind = data.measured ? 'measured' : 'estimated';

/** The kernel that a vertex is or lies in; undefined for ports, and for nodes that need none. */
const kernelOf = (side, index) => kernels[side === 'after' ? index : data.before[index].twins[0]];

/** What is selected and what the search has found, as sets of vertices on each side. */
const state = {
  subject: null,  // {side, index}, or {pattern}
  chosen: {before: new Set(), after: new Set()},
  query: '',
  found: {before: new Set(), after: new Set()},
  listeners: [],
};

function announce(change) {
  for (const listener of state.listeners) listener(change);
}

/** Selects a vertex, its kernels and all their nodes. A pane that is `origin` does not scroll. */
function select(side, index, origin) {
  const after = side === 'after' ? [index] : data.before[index].twins;
  const before = after.flatMap((vertex) => data.after[vertex].twins);
  state.subject = {side, index};
  state.chosen = {
    before: new Set(side === 'before' ? [index, ...before] : before),
    after: new Set(after)
  };
  announce({selection: true, origin});
}

function selectPattern(pattern) {
  const nodes = pattern.hits.flatMap((hit) => hit.nodes);
  state.subject = {pattern};
  state.chosen = {
    before: new Set(nodes),
    after: new Set(nodes.flatMap((node) => data.before[node].twins))
  };
  announce({selection: true});
}

function selectNothing() {
  state.subject = null;
  state.chosen = {before: new Set(), after: new Set()};
  announce({selection: true});
}

/** Finds the vertices that have each of the query's words, and the kernels of those nodes. */
function search(query) {
  state.query = query.trim().toLowerCase();
  const words = state.query.split(/\s+/);
  for (const side of ['before', 'after']) {
    const found = state.found[side] = new Set();
    if (!state.query) continue;
    data[side].forEach((vertex, index) => {
      const kernel = kernelOf(side, index);
      vertex.words ??= [
        vertex.label, vertex.name, kernel?.pattern, kernel?.fallback && kernel.code.kind
      ].join(' ').toLowerCase();
      if (words.every((word) => vertex.words.includes(word))) found.add(index);
    });
  }
  for (const node of state.found.before)
    data.before[node].twins.forEach((twin) => state.found.after.add(twin));
  announce({search: true});
}

/** A canvas that repaints at most once a frame, and tells clicks from drags. */
class Surface {
  constructor(className, description) {
    this.canvas = make('canvas', {className, role: 'img', ariaLabel: description});
    this.pen = this.canvas.getContext('2d');
    new ResizeObserver(() => this.paintNow()).observe(this.canvas);
    let press = null;
    this.canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      press = {start: this.pointOf(event), last: this.pointOf(event), dragged: false};
      if (event.isTrusted) this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => {
      const point = this.pointOf(event);
      if (!press) {
        this.canvas.title = this.describe(point);
        this.canvas.style.cursor = this.canvas.title ? 'pointer' : 'grab';
        return;
      }
      press.dragged ||= Math.hypot(point.x - press.start.x, point.y - press.start.y) > 4;
      if (!press.dragged) return;
      this.drag(point.x - press.last.x, point.y - press.last.y, point, press.start);
      press.last = point;
    };
    this.canvas.onpointerup = (event) => {
      if (press && !press.dragged) this.click(this.pointOf(event));
      press = null;
    };
    this.canvas.onpointercancel = () => press = null;
    this.canvas.addEventListener('wheel', (event) => {
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      if (event.ctrlKey || event.metaKey) {
        this.zoom(Math.exp(-clamp(event.deltaY * unit, -30, 30) / 100), this.pointOf(event));
      } else if (!this.scroll(event.deltaX * unit, event.deltaY * unit)) {
        return;
      }
      event.preventDefault();
    }, {passive: false});
  }

  get width() {
    return this.canvas.clientWidth;
  }
  get height() {
    return this.canvas.clientHeight;
  }

  pointOf(event) {
    const box = this.canvas.getBoundingClientRect();
    return {x: event.clientX - box.left, y: event.clientY - box.top};
  }

  zoomButtons() {
    const button = (text, title, onclick) => make('button', {title, onclick}, text);
    const middle = () => ({x: this.width / 2, y: this.height / 2});
    return [
      button('\u2212', 'Zoom out', () => this.zoom(1 / 1.4, middle())),
      button('+', 'Zoom in', () => this.zoom(1.4, middle())),
      button('Fit', 'Show all', () => this.fit())
    ];
  }

  repaint() {
    this.frame ??= requestAnimationFrame(() => this.paintNow());
  }

  paintNow() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    if (this.width === 0 || this.height === 0) return;
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.paint(this.pen);
  }
}
