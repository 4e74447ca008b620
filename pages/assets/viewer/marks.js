// A reporter's point. It is in the stored scan's pixels; a huge scan is shown thinned.

const RING_SHARE = 0.025;

class Marks {
  constructor({ point = null } = {}) {
    Object.assign(this, { point, onChange: () => {} });
  }

  pointAt({ focus: [slice, row, col], series: { encoding: { stride } } }) {
    this.set({ slice: Math.round(slice), x: (col + 0.5) * stride, y: (row + 0.5) * stride });
  }

  set(point) {
    this.point = point;
    this.onChange({ point });
  }

  ringOn(view) {
    if (!this.point) return null;
    const { stride } = view.panel.series.encoding;
    const [slice, row, col] = view.fromVoxel([this.point.slice, this.point.y / stride - 0.5, this.point.x / stride - 0.5]);
    return Math.round(slice) === view.slice ? view.circle([col + 0.5, row + 0.5], RING_SHARE * view.cols) : null;
  }
}
