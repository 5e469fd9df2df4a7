// Bytes against the tasks in their order. All charts show the same tasks.

const shownTasks = {
  first: 0,
  count: Math.max(1, tasks.length)
};
const charts = [];
const chartMargin = {
  left: 74,
  right: 8,
  top: 10,
  bottom: 24
};

/** A power of `base` times one of `factors`, which cuts `range` into at most `parts`. */
function tickStep(range, parts, base, factors) {
  for (let power = 1;; power *= base) {
    const factor = factors.find((candidate) => power * candidate * parts >= range);
    if (factor) return power * factor;
  }
}

/** Draws `blocks` as {first, last, start, size, colour, note}, and a `limit` as {bytes, text}. */
class Chart extends Surface {
  constructor(heading, note, blocks, limit) {
    super('chart', `${heading}: ${note}`);
    Object.assign(this, {blocks, limit});
    this.most =
        1.08 * Math.max(1, limit?.bytes ?? 0, largest(blocks, (block) => block.start + block.size));
    this.elements = [
      make(
          'div', {className: 'bar'}, make('h2', {}, heading), make('span', {title: note}, note),
          this.zoomButtons()),
      this.canvas
    ];
    charts.push(this);
    state.listeners.push(() => this.repaint());
  }

  get taskWidth() {
    return (this.width - chartMargin.left - chartMargin.right) / shownTasks.count;
  }
  get byteHeight() {
    return (this.height - chartMargin.top - chartMargin.bottom) / this.most;
  }
  taskAt(x) {
    return shownTasks.first + (x - chartMargin.left) / this.taskWidth;
  }

  show(first, count) {
    shownTasks.count = count;
    shownTasks.first = clamp(first, 0, Math.max(0, tasks.length - count));
    for (const chart of charts) chart.repaint();
  }

  fit() {
    this.show(0, Math.max(1, tasks.length));
  }
  drag(right) {
    this.show(shownTasks.first - right / this.taskWidth, shownTasks.count);
  }

  scroll(right, down) {
    if (Math.abs(right) > Math.abs(down)) this.drag(-right);
    return Math.abs(right) > Math.abs(down);
  }

  zoom(factor, {x}) {
    const count = Math.max(1, Math.min(tasks.length, Math.max(8, shownTasks.count / factor)));
    this.show(
        this.taskAt(x) - (this.taskAt(x) - shownTasks.first) * count / shownTasks.count, count);
  }

  /** The block under a point, and its first task; or else just the task there. */
  subjectAt({x, y}) {
    if (x < chartMargin.left) return {};
    const now = Math.floor(this.taskAt(x));
    const offset = (this.height - chartMargin.bottom - y) / this.byteHeight;
    const block = this.blocks.find(
        ({first, last, start, size}) =>
            first <= now && now <= last && start <= offset && offset <= start + size);
    return {block, task: tasks[block?.first ?? now]};
  }

  describe(point) {
    const {block, task} = this.subjectAt(point);
    if (!task) return '';
    return `${task.kernel.label}\n${task.kernel.name}` +
        (block ? `\n${sizeText(block.size)} ${block.note}` : '');
  }

  click(point) {
    const {task} = this.subjectAt(point);
    if (task) select('after', task.kernel.index);
  }

  paint(pen) {
    const {width, height, taskWidth, byteHeight} = this;
    const xOf = (task) => chartMargin.left + (task - shownTasks.first) * taskWidth;
    const yOf = (bytes) => height - chartMargin.bottom - bytes * byteHeight;
    this.paintAxes(pen, xOf, yOf);
    pen.beginPath();
    pen.rect(chartMargin.left, 0, width - chartMargin.left - chartMargin.right, height);
    pen.clip();
    const isChosen = (task) => state.chosen.after.has(task.kernel.index);
    // Marks under the axis show the tasks that are selected or found.
    tasks.forEach((task, now) => {
      if (!isChosen(task) && !state.found.after.has(task.kernel.index)) return;
      pen.fillStyle = isChosen(task) ? colours.accent : colours.found;
      pen.fillRect(xOf(now), yOf(0) + 2, Math.max(2, taskWidth - 1), 4);
    });
    for (const {first, last, start, size, colour} of this.blocks) {
      if (last + 1 < shownTasks.first || first > shownTasks.first + shownTasks.count) continue;
      const [across, up] = [(last + 1 - first) * taskWidth, size * byteHeight];
      pen.fillStyle =
          isChosen(tasks[first]) ? colours.accent : colour ?? tasks[first].kernel.colour;
      pen.fillRect(
          xOf(first), yOf(start + size), across > 4 ? across - 1 : Math.max(across, 1),
          up > 4 && start > 0 ? up - 1 : Math.max(up, size > 0 ? 1 : 0));
    }
    if (!this.limit) return;
    const y = Math.round(yOf(this.limit.bytes)) - 0.5;
    pen.beginPath();
    pen.moveTo(0, y);
    pen.lineTo(width, y);
    pen.setLineDash([5, 4]);
    Object.assign(pen, {strokeStyle: colours.limit, fillStyle: colours.limit, textAlign: 'left'});
    pen.stroke();
    pen.fillText(`${this.limit.text}: ${sizeText(this.limit.bytes)}`, chartMargin.left + 4, y - 5);
  }

  paintAxes(pen, xOf, yOf) {
    const {width, height} = this;
    Object.assign(pen, {font: font(11), textAlign: 'right'});
    const bytesStep = tickStep(this.most, 5, 2, [1]);
    for (let bytes = 0; bytes <= this.most; bytes += bytesStep) {
      pen.fillStyle = colours.grid;
      pen.fillRect(
          chartMargin.left, Math.round(yOf(bytes)), width - chartMargin.left - chartMargin.right,
          1);
      pen.fillStyle = colours.faint;
      pen.fillText(sizeText(bytes), chartMargin.left - 6, yOf(bytes) + 4);
    }
    pen.fillText('task', chartMargin.left - 24, height - 5);
    pen.textAlign = 'center';
    const step = tickStep(shownTasks.count, Math.max(1, width / 80), 10, [1, 2, 5]);
    for (let task = Math.ceil(shownTasks.first / step) * step; xOf(task + 0.5) < width - 16;
         task += step)
      pen.fillText(number(task), xOf(task + 0.5), height - 5);
  }
}

const columnsOf = (sizeOf, note) =>
    tasks.map((task, now) => ({first: now, last: now, start: 0, size: sizeOf(task), note}));

function memoryView() {
  const {summary, target} = data;
  const blocksOf = (tenancies, noteOf) =>
      tenancies.map(([first, last, start, size, region = 'data']) => ({
                      first,
                      last,
                      start,
                      size,
                      colour: region === 'data' ? null : '#97a1b1',
                      note: `${noteOf(region)}, tasks ${first} to ${last}`
                    }));
  const l2Absence = target.cached ?
      'L2 is a cache on this target, so the plan maps nothing into it.' :
      target.l2 === 0 ? 'This target has no L2.' :
                        'This plan keeps nothing in L2.';
  return [
    new Chart(
        'Arena',
        `${sizeText(summary.arena)}: each tensor at its offset, in its first writer's colour`,
        blocksOf(data.arena, () => 'of the arena'),
        {bytes: summary.arenaBound, text: 'peak of live bytes'})
        .elements,
    data.l2.length === 0 ? make('p', {}, l2Absence) :
                           new Chart(
                               'L2', 'pages in use; weights and inputs are dark grey',
                               blocksOf(data.l2, (region) => `of L2 for ${region}`),
                               {bytes: target.l2, text: 'capacity'})
                               .elements,
    new Chart(
        'UB',
        target.cached ? 'a cache here, which larger tiles stream through' : 'used on each core',
        columnsOf((task) => task.kernel.code.ub, 'of UB'), {bytes: target.ub, text: 'capacity'})
        .elements,
  ];
}

function trafficCharts() {
  let total = 0;
  return [
    new Chart(
        'Off-chip traffic so far', 'the floor moves inputs, outputs and weights once',
        columnsOf((task) => total += task.traffic, 'so far'),
        {bytes: data.summary.floor, text: 'floor'})
        .elements,
    new Chart('By task', '', columnsOf((task) => task.traffic, 'off chip')).elements,
  ];
}
