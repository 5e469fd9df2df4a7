// Lays a graph out as a narrow strip from top to bottom, since networks are long and thin.

const box = {
  width: 132,
  height: 34,
  columnPitch: 142,
  rowPitch: 50,
  perRow: 3,
  lanePitch: 7
};

/** Vertices by level. Each lies as near to its readers as it can, and a sink near its sources. */
function levelsOf(vertices, readers) {
  const waiting = vertices.map((vertex) => vertex.sources.length);
  const order = [...vertices.keys()].filter((index) => waiting[index] === 0);
  const level = vertices.map(() => 0);
  for (const index of order) {
    for (const reader of readers[index]) {
      level[reader] = Math.max(level[reader], level[index] + 1);
      if (--waiting[reader] === 0) order.push(reader);
    }
  }
  for (const index of order.reverse()) {
    if (readers[index].length === 0) continue;
    level[index] =
        readers[index].reduce((least, next) => Math.min(least, level[next]), Infinity) - 1;
  }
  const levels = [];
  level.forEach((value, index) => (levels[value] ??= []).push(index));
  return levels.filter(Boolean);
}

/** Orders each level by where its sources are, and breaks a wide one into rows. */
function placeRows(vertices, levels, places) {
  const rows = [];
  for (const level of levels) {
    const pull = new Map(level.map((index) => {
      const {sources} = vertices[index];
      const near = sources.filter((source) => places[source].row >= rows.length - 1);
      // What has no source just above goes to the right, where the long edges run.
      return [index, near.length ? sum(near, (source) => places[source].x) / near.length : 1e6];
    }));
    level.sort((a, b) => pull.get(a) - pull.get(b));
    for (let first = 0; first < level.length; first += box.perRow) {
      const row = level.slice(first, first + box.perRow);
      row.forEach((index, column) => places[index] = {
        x: (column - (row.length - 1) / 2) * box.columnPitch,
        y: (rows.length + 0.5) * box.rowPitch,
        row: rows.length,
      });
      rows.push(row);
    }
  }
  return rows;
}

/**
 * Gives each vertex with distant readers one straight lane beside the rows between, which all its
 * edges share. Short lanes lie inside. Returns the strip's left and right edges.
 */
function placeLanes(rows, readers, places) {
  const mostLanes = 24;
  const halves = rows.map((row) => row.length * box.columnPitch / 2);
  const sides = [{sign: 1, reach: halves.slice()}, {sign: -1, reach: halves.slice()}];
  const lanes = [];
  places.forEach((place, index) => {
    place.lastRow = Math.max(place.row, largest(readers[index], (reader) => places[reader].row));
    if (place.lastRow > place.row + 1) lanes.push(place);
  });
  lanes.sort((a, b) => (a.lastRow - a.row) - (b.lastRow - b.row));
  const limit = box.perRow * box.columnPitch / 2 + mostLanes * box.lanePitch;
  for (const place of lanes) {
    const [best] =
        sides
            .map((side) => {
              let reach = 0;
              for (let row = place.row + 1; row < place.lastRow; row++)
                reach = Math.max(reach, side.reach[row]);
              return {side, reach: Math.min(limit, reach + box.lanePitch)};
            })
            .sort((a, b) => (a.reach - a.side.sign * place.x) - (b.reach - b.side.sign * place.x));
    best.side.reach.fill(best.reach, place.row + 1, place.lastRow);
    place.lane = best.side.sign * best.reach;
  }
  const [right, left] = sides.map((side) => largest(side.reach, (reach) => reach) + 12);
  return {left: -left, right};
}

function layOut(vertices) {
  const readers = vertices.map(() => []);
  vertices.forEach(
      (vertex, index) => vertex.sources.forEach((source) => readers[source].push(index)));
  const places = vertices.map(() => null);
  const rows = placeRows(vertices, levelsOf(vertices, readers), places);
  const {left, right} = placeLanes(rows, readers, places);
  return {readers, places, rows, left, width: right - left, height: rows.length * box.rowPitch};
}
