// One graph. Zoomed out, its strip continues in further columns, as text does in a newspaper.

const overviewWidth = 16;
// Scales. Below the first there are several columns, and below the second only plain boxes.
const smallestReadable = 0.8;
const smallestDetail = 0.35;

class GraphPane extends Surface {
  constructor(side, heading, note) {
    super('', `${heading}: ${note}`);
    Object.assign(this, {side, vertices: data[side], layout: layOut(data[side])});
    Object.assign(this, {scale: null, top: 0, shift: 0, captions: []});
    this.element = make(
        'div', {className: 'pane'},
        make(
            'div', {className: 'bar'}, make('h2', {}, heading), make('span', {title: note}, note),
            this.zoomButtons()),
        this.canvas);
    this.canvas.tabIndex = 0;
    this.canvas.onkeydown = (event) => this.press(event);
    state.listeners.push(({selection, origin}) => {
      if (selection && origin !== this) this.wanted = true;
      this.repaint();
    });
  }

  get room() {
    return this.width - overviewWidth;
  }
  /** How much of the strip one column holds. */
  get span() {
    return this.height / this.scale;
  }
  get readableScale() {
    return clamp(this.room / this.layout.width, smallestReadable, 1);
  }

  columnsAt(scale) {
    return Math.max(1, Math.floor(this.room / (this.layout.width * scale)));
  }

  /** At a scale for reading, a second column would only distract. */
  get columns() {
    if (this.scale >= smallestReadable) return 1;
    return clamp(Math.ceil(this.layout.height / this.span), 1, this.columnsAt(this.scale));
  }

  get fittingScale() {
    let scale = 0.99 * smallestReadable;
    while (scale > 1e-4 && this.columnsAt(scale) * this.height < this.layout.height * scale)
      scale *= 0.97;
    return scale;
  }

  /** Where the strip's x = 0 lies in a column. */
  axisOf(column) {
    const {left, width} = this.layout;
    return (column + 0.5) * this.room / this.columns - (left + width / 2) * this.scale + this.shift;
  }

  settle() {
    this.top = clamp(this.top, 0, Math.max(0, this.layout.height - this.columns * this.span));
    const slack = Math.max(0, this.layout.width * this.scale - this.room) / 2;
    this.shift = clamp(this.shift, -slack, slack);
  }

  toStrip({x, y}) {
    const column = clamp(Math.floor(x * this.columns / this.room), 0, this.columns - 1);
    return {
      x: (x - this.axisOf(column)) / this.scale,
      y: this.top + column * this.span + y / this.scale
    };
  }

  /** Where a vertex's middle is on the canvas, or null if it is out of view. */
  toCanvas(index) {
    const {x, y} = this.layout.places[index];
    const column = Math.floor((y - this.top) / this.span);
    if (column < 0 || column >= this.columns) return null;
    return {
      x: this.axisOf(column) + x * this.scale,
      y: (y - this.top - column * this.span) * this.scale
    };
  }

  /** Brings a point of the strip to a point of the canvas, as nearly as it can. */
  align(spot, point) {
    const now = this.toStrip(point);
    this.top += spot.y - now.y;
    this.shift += (now.x - spot.x) * this.scale;
    this.settle();
  }

  vertexAt(point) {
    const {x, y} = this.toStrip(point);
    return this.layout.rows[Math.floor(y / box.rowPitch)]?.find((index) => {
      const place = this.layout.places[index];
      return Math.abs(place.x - x) <= box.width / 2 && Math.abs(place.y - y) <= box.height / 2 + 3;
    });
  }

  describe(point) {
    const vertex = this.vertices[this.vertexAt(point)];
    return vertex ? `${vertex.label}\n${vertex.name}\n${vertex.type}` : '';
  }

  click(point) {
    if (point.x >= this.room) return this.drag(0, 0, point, point);
    const index = this.vertexAt(point);
    if (index === undefined)
      selectNothing();
    else
      select(this.side, index, this);
  }

  drag(right, down, point, start) {
    if (start.x < this.room) return this.scroll(-right, -down);
    this.top = point.y / this.height * this.layout.height - this.columns * this.span / 2;
    this.repaint();
  }

  scroll(right, down) {
    this.shift -= right;
    this.top += down / this.scale;
    this.repaint();
    return true;
  }

  zoom(factor, point) {
    const spot = this.toStrip(point);
    this.scale = clamp(this.scale * factor, this.fittingScale, 3);
    this.align(spot, point);
    this.repaint();
  }

  fit() {
    this.scale = this.layout.height <= this.height ? Math.min(1, this.room / this.layout.width) :
                                                     this.fittingScale;
    this.repaint();
  }

  /** The arrows walk through the vertices in reading order. */
  press(event) {
    const middle = {x: this.room / 2, y: this.height / 2};
    const step = (by) => {
      const order = this.layout.rows.flat();
      const at = order.indexOf(this.focus);
      select(this.side, order[at < 0 ? 0 : clamp(at + by, 0, order.length - 1)]);
    };
    const action = {
      ArrowDown: () => step(1),
      ArrowUp: () => step(-1),
      PageDown: () => this.scroll(0, 0.9 * this.height),
      PageUp: () => this.scroll(0, -0.9 * this.height),
      Home: () => this.scroll(0, -Infinity),
      End: () => this.scroll(0, Infinity),
      '+': () => this.zoom(1.4, middle),
      '-': () => this.zoom(1 / 1.4, middle),
      '0': () => this.fit(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  /** The selected vertex, or else the first that goes with the selection. */
  get focus() {
    if (state.subject?.side === this.side) return state.subject.index;
    return state.chosen[this.side].values().next().value;
  }

  reveal(index) {
    const margin = box.height * this.scale / 2;
    const isInView = (vertex) => {
      const point = this.toCanvas(vertex);
      return point && point.y > margin && point.y < this.height - margin && point.x > 0 &&
          point.x < this.room;
    };
    if ([...state.chosen[this.side]].every(isInView)) return;
    this.align(this.layout.places[index], {x: this.room / 2, y: this.height * 0.4});
  }

  paint(pen) {
    this.scale ??= this.readableScale;
    this.settle();
    if (this.wanted && this.focus !== undefined) this.reveal(this.focus);
    this.wanted = false;
    for (let column = 0; column < this.columns; column++) {
      const top = this.top + column * this.span;
      pen.save();
      pen.translate(this.axisOf(column), -top * this.scale);
      pen.scale(this.scale, this.scale);
      const first = Math.max(0, Math.floor(top / box.rowPitch) - 1);
      const last = Math.ceil((top + this.span) / box.rowPitch);
      this.paintEdges(pen, first, last);
      for (const index of this.layout.rows.slice(first, last + 1).flat())
        this.paintVertex(pen, index);
      pen.restore();
    }
    if (this.layout.height > this.span) this.paintOverview(pen);
  }

  traceEdge(path, from, to) {
    const bend = (x0, y0, x1, y1) =>
        path.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
    const [start, end] = [from.y + box.height / 2, to.y - box.height / 2];
    const gap = box.rowPitch - box.height;
    if (to.row === from.row + 1) {
      path.moveTo(from.x, start);
      return bend(from.x, start, to.x, end);
    }
    const towardsLane = (x) => clamp(from.lane, x - box.width / 3, x + box.width / 3);
    path.moveTo(towardsLane(from.x), start);
    bend(towardsLane(from.x), start, from.lane, start + gap);
    path.lineTo(from.lane, end - gap);
    bend(from.lane, end - gap, towardsLane(to.x), end);
  }

  /** A broad band in the kernel's colour joins the nodes of one kernel. */
  paintEdges(pen, firstRow, lastRow) {
    const {places, readers} = this.layout;
    const [plain, marked] = [new Path2D(), new Path2D()];
    const subject = state.subject?.side === this.side ? state.subject.index : -1;
    places.forEach((from, source) => {
      if (from.row > lastRow || from.lastRow < firstRow) return;
      const kernel = this.side === 'before' && kernelOf('before', source);
      for (const reader of readers[source]) {
        if (places[reader].row < firstRow) continue;
        this.traceEdge(
            source === subject || reader === subject ? marked : plain, from, places[reader]);
        if (!kernel || kernel !== kernelOf('before', reader)) continue;
        if (places[reader].row === from.row + 1 && places[reader].x === from.x) {
          pen.fillStyle = kernel.colour;
          pen.fillRect(from.x - box.width / 4, from.y, box.width / 2, box.rowPitch);
        } else if (this.scale >= smallestDetail) {
          pen.beginPath();
          this.traceEdge(pen, from, places[reader]);
          Object.assign(pen, {strokeStyle: kernel.colour, lineWidth: 7});
          pen.stroke();
        }
      }
    });
    Object.assign(pen, {strokeStyle: '#8792a4', lineWidth: Math.max(1, 0.4 / this.scale)});
    pen.stroke(plain);
    Object.assign(pen, {strokeStyle: colours.accent, lineWidth: Math.max(2, 1 / this.scale)});
    pen.stroke(marked);
  }

  /** Shortened to fit a box: operators lose their end, and names their start. */
  captionsOf(pen, index) {
    const shorten = (text, style, cut) => {
      pen.font = style;
      const letters = [...text];
      let kept = Math.min(letters.length, 40);
      const shown = () => kept === letters.length ? text : cut(letters, kept);
      while (kept > 1 && pen.measureText(shown()).width > box.width - 8) kept--;
      return shown();
    };
    const {label, name, tasks: slices = []} = this.vertices[index];
    // Exporters end a layer's path with its operator, which would crowd the path out.
    const path = name.replace(/(?<=.{8})\/[A-Z]\w*$/, '');
    return [
      shorten(label, font(11, 600), (letters, kept) => letters.slice(0, kept).join('') + '\u2026'),
      shorten(
          path + (slices.length > 1 ? ` \u00d7${slices.length}` : ''), font(10),
          (letters, kept) => '\u2026' + letters.slice(-kept).join(''))
    ];
  }

  paintVertex(pen, index) {
    const {x, y} = this.layout.places[index];
    const kernel = kernelOf(this.side, index);
    const isPort = index >= (this.side === 'before' ? data.nodeCount : kernels.length);
    const chosen = state.chosen[this.side].has(index);
    const found = state.found[this.side].has(index);
    const bounds = [x - box.width / 2, y - box.height / 2, box.width, box.height];
    pen.fillStyle = isPort ? colours.ink : kernel?.colour ?? '#fff';
    if (this.scale < smallestDetail && !chosen && !found) return pen.fillRect(...bounds);
    pen.beginPath();
    pen.roundRect(...bounds, isPort ? box.height / 2 : 5);
    pen.fill();
    if (chosen || found || !(kernel || isPort)) {
      pen.strokeStyle = chosen ? colours.accent : found ? colours.found : colours.line;
      pen.lineWidth = chosen || found ? Math.max(2.5, 2 / this.scale) : 1;
      pen.setLineDash(chosen || found ? [] : [4, 3]);
      pen.stroke();
      pen.setLineDash([]);
    }
    if (this.scale < smallestDetail) return;
    const [label, name] = this.captions[index] ??= this.captionsOf(pen, index);
    Object.assign(
        pen, {textAlign: 'center', fillStyle: isPort ? '#fff' : colours.ink, font: font(11, 600)});
    pen.fillText(label, x, y - 2);
    pen.font = font(10);
    pen.fillText(name, x, y + 11);
  }

  /** The whole strip as a scroll bar, with marks for what is found and selected. */
  paintOverview(pen) {
    const {rows, places, height} = this.layout;
    const scale = this.height / height;
    const band = (colour, left, width, top, extent) => {
      pen.fillStyle = colour;
      pen.fillRect(this.room + left, top, width, extent);
    };
    band('#fff', 0, overviewWidth, 0, this.height);
    const stride = Math.ceil(rows.length / this.height);
    for (let row = 0; row < rows.length; row += stride) {
      band(
          kernelOf(this.side, rows[row][0])?.colour ?? '#fff', 4, overviewWidth - 8,
          row * box.rowPitch * scale, stride * box.rowPitch * scale);
    }
    for (const [set, colour] of [[state.found, colours.found], [state.chosen, colours.accent]]) {
      for (const index of set[this.side])
        band(colour, 0, overviewWidth, places[index].y * scale - 1, 2);
    }
    Object.assign(pen, {strokeStyle: colours.faint, lineWidth: 1});
    pen.strokeRect(
        this.room + 0.5, this.top * scale + 0.5, overviewWidth - 1,
        clamp(this.columns * this.span * scale, 4, this.height - 1));
  }
}
