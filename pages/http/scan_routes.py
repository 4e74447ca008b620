"""Routes that serve a stored scan, its outline and its exports, each after checking who asks."""

import gzip
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from candidscan.data.runs import runs_of
from candidscan.data.vocabulary import Export
from candidscan.data.window import as_bytes
from candidscan.inference.networks.normalize import model_view
from candidscan.pages.http.exporting import BYTES, export_response, file_stem, wait_for_result
from candidscan.pages.http.faults import FAULTS, fault_response, stop_if_gone
from candidscan.pages.site import Site
from candidscan.pages.widgets.viewer import outline_bits
from candidscan.pages.widgets.viewer_data import SUBTRACTION_WINDOW, Encoding
from candidscan.review.reports.outlines import MODELS_OWN
from candidscan.service.intake.access import Access
from candidscan.service.intake.admission import SMALL_VOXELS
from candidscan.service.patients.follow_ups import follow_up_of
from candidscan.service.storage.audit_log import SAW_ANSWER, SAW_SCAN
from candidscan.service.storage.tables import StoredAnalysis, StoredResult

THUMBNAIL_PX = 128
SLAB_VOXELS = 4_000_000

Handler = Callable[[Site, StoredAnalysis, Request], Response | None]


def scan_routes(site: Site) -> list[Route]:
    """Under `/scans/ID/`. They need `request.state.user`, which `Authentication` sets."""

    def guarded(handle: Handler, needed: Access) -> Callable[[Request], Response]:
        def serve(request: Request) -> Response:
            try:
                response = _serve(site, request, handle, needed) or Response(status_code=404)
            except FAULTS as error:
                response = fault_response(error)
            response.headers["Cache-Control"] = "no-store"
            return response

        return serve

    handlers = {
        "voxels/{first:int}/{count:int}": (_voxels, Access.SCAN),
        "thumbnail.png": (_thumbnail, Access.SCAN),
        "outline": (_outline, Access.ANSWER),
        "outlines/{number:int}/runs": (_runs, Access.ANSWER),
        "outlines/{number:int}.nii.gz": (_outline_file, Access.ANSWER),
        "scan.nii.gz": (_scan_file, Access.ANSWER),
        "minus/{earlier}/voxels/{first:int}/{count:int}": (_subtraction, Access.SCAN),
        "minus/{earlier}/outline": (_outline, Access.ANSWER),
        "export/{kind}": (_export, Access.ANSWER),
        "study-outlines": (_study_outlines, Access.ANSWER),
        "study-export/{kind}": (_study_export, Access.ANSWER),
    }
    return [Route(f"/scans/{{id}}/{path}", guarded(*each)) for path, each in handlers.items()]


def _serve(site: Site, request: Request, handle: Handler, needed: Access) -> Response | None:
    user = request.state.user
    stored = site.analyses.visible_to(user, request.path_params["id"], needed)
    if stored is None:
        return None
    site.audit_log.saw(user, SAW_ANSWER if needed is Access.ANSWER else SAW_SCAN, stored)
    return handle(site, stored, request)


def _encoding(site: Site, stored: StoredAnalysis) -> Encoding:
    shape = site.scans.voxels(stored.scan_id).shape
    return Encoding.of(shape, site.scans.header(stored.scan_id).window)


def _turn_to_view(
    site: Site, stored: StoredAnalysis, request: Request, voxels: int
) -> AbstractContextManager[object]:
    """A page asks for many small pictures at once, and they cost less than a place in the queue."""
    if voxels <= SMALL_VOXELS:
        return nullcontext()
    return site.turn_to_export(request.state.user, stored, partial(stop_if_gone, request))


def _voxels(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    first, count = request.path_params["first"], request.path_params["count"]
    slab = site.scans.voxels(stored.scan_id)[first : first + count]
    if slab.size == 0:
        return None
    # Naming an encoding keeps Streamlit from compressing, which is slower than a local network.
    headers = {"Content-Encoding": "identity"}
    encoding, step = _encoding(site, stored), math.ceil(SLAB_VOXELS / slab[0].size)
    headers["Content-Length"] = str(2 * encoding.thinned(slab).size)
    parts = (encoding.encode(slab[start : start + step]) for start in range(0, len(slab), step))
    return StreamingResponse(parts, headers=headers, media_type=BYTES)


def _outline(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    if not stored.analysis.lesions:
        return None
    with _turn_to_view(site, stored, request, site.scans.voxels(stored.scan_id).size):
        return _compressed(site, stored, site.scans.outline_scores(stored.scan_id, stored.id))


def _runs(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    if (number := _version_number(site, stored, request)) is None:
        return None
    with _turn_to_view(site, stored, request, site.scans.voxels(stored.scan_id).size):
        mask = _encoding(site, stored).thinned(site.outlines.mask(stored, number))
        runs = runs_of(mask)
    site.outlines.note_opened(request.state.user, stored, number)
    return JSONResponse(runs)


def _outline_file(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    if (number := _version_number(site, stored, request)) is None:
        return None
    with site.turn_to_export(request.state.user, stored, partial(stop_if_gone, request)):
        content = site.outlines.outline_file(stored, number)
    site.outlines.note_opened(request.state.user, stored, number)
    return _nifti(site, stored, f"outline-{number or 'model'}", content)


def _scan_file(site: Site, stored: StoredAnalysis, request: Request) -> Response:
    with site.turn_to_export(request.state.user, stored, partial(stop_if_gone, request)):
        return _nifti(site, stored, "scan", site.outlines.scan_file(request.state.user, stored))


def _version_number(site: Site, stored: StoredAnalysis, request: Request) -> int | None:
    numbers = (MODELS_OWN, *(each.number for each in site.outlines.versions(stored)))
    return next((each for each in numbers if each == request.path_params["number"]), None)


def _nifti(site: Site, stored: StoredAnalysis, kind: str, content: bytes) -> Response:
    name = f"{file_stem(site.cases.code_of(stored), stored)}-{kind}.nii.gz"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type="application/gzip")


def _thumbnail(site: Site, stored: StoredAnalysis, request: Request) -> Response:
    """The middle slice, without an outline, so that it gives no answer away."""
    scan = site.scans.load(stored.scan_id)
    with _turn_to_view(site, stored, request, scan.voxels[0].size):
        image, _ = model_view(scan, len(scan.voxels) // 2, size_px=THUMBNAIL_PX)
    png = cv2.imencode(".png", as_bytes(image, (0, 1)))[1].tobytes()
    return Response(png, media_type="image/png")


def _subtraction(site: Site, later: StoredAnalysis, request: Request) -> Response | None:
    """None unless the user may see the earlier scan too, and the two can be subtracted."""
    user = request.state.user
    first, count = request.path_params["first"], request.path_params["count"]
    earlier = site.analyses.visible_to(user, request.path_params["earlier"], Access.SCAN)
    if earlier is None:
        return None
    site.audit_log.saw(user, SAW_SCAN, earlier)
    follow_up = follow_up_of(site, user, earlier, later)
    before, now = (site.scans.load(each.scan_id) for each in (earlier, later))
    end, step = min(first + count, len(now.voxels)), 1 + SLAB_VOXELS // now.voxels[0].size
    if first >= end or not follow_up.has_subtraction:
        return None
    subtraction = follow_up.subtraction(before, now)
    encoding = Encoding.of(now.voxels.shape, SUBTRACTION_WINDOW)
    slabs = (subtraction.slices(at, min(step, end - at)) for at in range(first, end, step))
    headers = {"Content-Encoding": "identity"}
    return StreamingResponse(map(encoding.encode, slabs), headers=headers, media_type=BYTES)


def _export(
    site: Site, subject: StoredAnalysis | StoredResult, request: Request
) -> Response | None:
    kind = request.path_params["kind"]
    return export_response(site, request, Export(kind), subject) if kind in list(Export) else None


def _study_export(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    result = _result(site, stored, request)
    return _export(site, result, request) if result else None


def _study_outlines(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    result = _result(site, stored, request)
    if result is None or stored.id not in result.analysis_ids:
        return None
    with _turn_to_view(site, stored, request, site.scans.voxels(stored.scan_id).size):
        bits = outline_bits(site.results.load(result), result.analysis_ids.index(stored.id))
        return None if bits is None else _compressed(site, stored, bits)


def _result(site: Site, stored: StoredAnalysis, request: Request) -> StoredResult | None:
    """The case's result, for those who may open the case: the one named, or the served one."""
    user, named = request.state.user, request.query_params.get("result")
    case = site.cases.open(user, stored.case_id)
    if case is None:
        return None
    if named is None:
        return wait_for_result(site, user, case)
    return next((each for each in site.results.of_case(case.row.id) if each.id == named), None)


def _compressed(site: Site, stored: StoredAnalysis, volume: NDArray[np.uint8]) -> Response:
    content = gzip.compress(_encoding(site, stored).thinned(volume).tobytes(), compresslevel=1)
    return Response(content, headers={"Content-Encoding": "gzip"}, media_type=BYTES)
