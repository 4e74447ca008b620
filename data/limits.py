"""What one upload may hold. Past a limit, the file is refused before it is decoded."""

from dataclasses import dataclass

from candidscan.data.errors import UnreadableError

MAX_FILES = 20_000
MAX_BYTES = 2 * 1024**3
"""For one zip or upload, counted after unpacking."""
MAX_ZIP_DEPTH = 3
MAX_SLICE_PIXELS = 64_000_000
MAX_SIDE_PX = 12_000
"""The models see a square around the head, so a thin strip costs as much as its square."""
MAX_PIXEL_ASPECT = 50
MAX_SLICES = 4_000
MAX_IMAGES = 100_000
"""Slices times volumes, for one series and for one upload."""
MAX_SERIES_VOXELS = 600_000_000
MAX_SERIES_BYTES = 4 * MAX_SERIES_VOXELS
MAX_UPLOAD_SERIES = 500
MAX_UPLOAD_VOXELS = 2_000_000_000
FINEST_MM, COARSEST_MM = 0.01, 50.0
"""For a distance that a user supplies."""
MAX_STACKS = 200
"""Orientations, sizes and echoes within one DICOM series."""


@dataclass(frozen=True)
class DecodedSize:
    """What files will decode to, by their headers. Sizes add up with `+`."""

    series: int = 0
    images: int = 0
    voxels: int = 0
    largest_voxels: int = 0
    """Of the largest series."""

    def __add__(self, other: "DecodedSize") -> "DecodedSize":
        return DecodedSize(
            self.series + other.series,
            self.images + other.images,
            self.voxels + other.voxels,
            max(self.largest_voxels, other.largest_voxels),
        )


def check_size(
    source: str, *, rows: int, cols: int, images: int = 1, voxel_bytes: int = 1
) -> DecodedSize:
    """The size of one file's images. Raises UnreadableError, naming the limit that they pass."""
    if rows * cols > MAX_SLICE_PIXELS or max(rows, cols) > MAX_SIDE_PX:
        limit = f"{MAX_SLICE_PIXELS // 10**6} million pixels, or {MAX_SIDE_PX:,} on a side"
        raise UnreadableError(source, f"{cols:,} by {rows:,} pixels is over the limit of {limit}")
    size = DecodedSize(1, images, rows * cols * images, rows * cols * images)
    check_series(source, size)
    decoded = size.voxels * voxel_bytes
    if decoded > MAX_SERIES_BYTES:
        limit = f"over the limit of {MAX_SERIES_BYTES / 1e9:g} GB"
        raise UnreadableError(source, f"it decodes to {decoded / 1e9:.1f} GB, {limit}")
    return size


def check_series(source: str, size: DecodedSize) -> None:
    """Raises UnreadableError if the images together are too much for one series."""
    if size.voxels > MAX_SERIES_VOXELS:
        limit = f"{MAX_SERIES_VOXELS // 10**6} million voxels"
        raise UnreadableError(source, f"the series is over the limit of {limit}")
    if size.images > MAX_IMAGES:
        raise UnreadableError(source, f"the series is over the limit of {MAX_IMAGES:,} images")


def check_slices(source: str, slices: int) -> None:
    """Raises UnreadableError for too long a volume. Each slice costs one run of a network."""
    if slices > MAX_SLICES:
        raise UnreadableError(source, f"{slices:,} slices are over the limit of {MAX_SLICES:,}")


def check_upload(source: str, size: DecodedSize) -> None:
    """Raises UnreadableError if a site should not take this much in one upload."""
    for amount, most, words in (
        (size.series, MAX_UPLOAD_SERIES, f"{MAX_UPLOAD_SERIES} series or pictures"),
        (size.images, MAX_IMAGES, f"{MAX_IMAGES:,} images"),
        (size.voxels, MAX_UPLOAD_VOXELS, f"{MAX_UPLOAD_VOXELS // 10**9} billion voxels"),
    ):
        if amount > most:
            raise UnreadableError(source, f"it holds more than {words}; send it in parts")
