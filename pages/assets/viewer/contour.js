// Marching squares: the line along which a section's scores cross a level, in pixel coordinates.

function contour(scores, rows, cols, level) {
  const path = new Path2D();
  const at = (row, col) => (row < 0 || col < 0 || row >= rows || col >= cols ? 0 : scores[row * cols + col]);
  const corners = [[0, 0], [0, 1], [1, 1], [1, 0]];
  for (let row = -1; row < rows; row++) {
    for (let col = -1; col < cols; col++) {
      if (!(at(row, col) | at(row, col + 1) | at(row + 1, col) | at(row + 1, col + 1))) continue;
      let drawing = false;
      corners.forEach(([r0, c0], i) => {
        const [r1, c1] = corners[(i + 1) % 4];
        const [from, to] = [at(row + r0, col + c0), at(row + r1, col + c1)];
        if (from >= level === to >= level) return;
        const share = (level - from) / (to - from);
        const [x, y] = [col + c0 + share * (c1 - c0) + 0.5, row + r0 + share * (r1 - r0) + 0.5];
        drawing ? path.lineTo(x, y) : path.moveTo(x, y);
        drawing = !drawing;
      });
    }
  }
  return path;
}
