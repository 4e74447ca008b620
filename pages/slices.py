"""Stored scans for the browser: slice pictures from a route that checks ownership, and outlines."""

from typing import Any

import contourpy
import cv2
import numpy as np
from numpy.typing import NDArray
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pages.access import identify
from pages.site import Site

LONGEST_SIDE_PX = 1536


def slice_route(site: Site) -> Route:
    def serve(request: Request) -> Response:
        visitor = identify(site, request.cookies, request.headers)
        stored = visitor and site.analyses.visible_to(visitor, request.path_params["analysis_id"])
        index = request.path_params["index"]
        if not stored or index >= len(voxels := site.scans.voxels(stored.scan_id)):
            return Response(status_code=404)
        png = slice_png(voxels[index], site.scans.header(stored.scan_id).window)
        return Response(png, media_type="image/png", headers={"Cache-Control": "no-store"})

    return Route("/scans/{analysis_id}/{index:int}.png", serve)


def slice_png(values: NDArray[Any], window: tuple[float, float]) -> bytes:
    low, high = window
    scaled = (values.astype(np.float32) - low) / (high - low)
    grey: NDArray[Any] = (np.clip(scaled, 0, 1) * 255).round().astype(np.uint8)
    if (shrink := LONGEST_SIDE_PX / max(grey.shape)) < 1:
        size = [max(1, round(shrink * length)) for length in grey.shape[::-1]]
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".png", grey)[1].tobytes()


def outline_paths(mask: NDArray[np.bool_]) -> dict[int, str]:
    """SVG path data for each marked slice, with (0, 0) at the corner of the first pixel."""
    paths = {}
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        left, top, width, height = cv2.boundingRect(mask[index].astype(np.uint8))
        patch = np.pad(mask[index, top : top + height, left : left + width], 1)
        paths[int(index)] = "".join(
            "M"
            + "L".join(f"{x + left - 0.5:g} {y + top - 0.5:g}" for x, y in np.asarray(line))
            + "Z"
            for line in contourpy.contour_generator(z=patch).lines(0.5)
        )
    return paths
