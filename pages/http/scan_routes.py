"""Routes that serve a stored scan, its outline and its exports, each after checking who asks."""

import gzip
import math
import mimetypes
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import cv2
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from candidscan.data.errors import UnreadableError
from candidscan.data.vocabulary import Export
from candidscan.data.window import as_bytes
from candidscan.inference.exports.kinds import NO_FIELD_ACCURACY, ExportFile, export
from candidscan.inference.networks.normalize import model_view
from candidscan.pages.http.departure import stop_if_gone
from candidscan.pages.http.faults import FAULTS, fault_response
from candidscan.pages.http.subtraction import subtraction_voxels
from candidscan.pages.site import Site
from candidscan.pages.transparency.field import public_field
from candidscan.pages.widgets.study_viewer import outline_bits
from candidscan.pages.widgets.viewer_data import Encoding
from candidscan.service.errors import SiteError
from candidscan.service.intake.access import Access
from candidscan.service.intake.admission import SMALL_VOXELS
from candidscan.service.patients.follow_ups import since_prior, study_change
from candidscan.service.storage.audit_log import SAW_ANSWER, SAW_SCAN
from candidscan.service.storage.tables import StoredAnalysis

THUMBNAIL_PX = 128
SLAB_VOXELS = 4_000_000
BYTES = "application/octet-stream"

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
        "minus/{earlier}/voxels/{first:int}/{count:int}": (subtraction_voxels, Access.SCAN),
        "minus/{earlier}/outline": (_outline, Access.ANSWER),
        "export/{kind}": (_export, Access.ANSWER),
        "study-outlines": (_study_outlines, Access.ANSWER),
        "study-export/{kind}": (_study_export, Access.ANSWER),
    }
    return [Route(f"/scans/{{id}}/{path}", guarded(*each)) for path, each in handlers.items()]


def _serve(site: Site, request: Request, handle: Handler, needed: Access) -> Response | None:
    user = request.state.user
    if (stored := site.analyses.visible_to(user, request.path_params["id"], needed)) is None:
        return None
    site.audit_log.saw(user, SAW_ANSWER if needed is Access.ANSWER else SAW_SCAN, stored)
    return handle(site, stored, request)


def file_stem(stored: StoredAnalysis, case_code: str) -> str:
    """The name of a series' exports, which holds nothing that the user typed or uploaded."""
    return f"{case_code}-{stored.position + 1}-{stored.sequence}"


def _encoding(site: Site, stored: StoredAnalysis) -> Encoding:
    shape = site.scans.voxels(stored.scan_id).shape
    return Encoding.of(shape, site.scans.header(stored.scan_id).window)


def _turn(site: Site, stored: StoredAnalysis, request: Request) -> AbstractContextManager[object]:
    return site.turn_to_export(request.state.user, stored, partial(stop_if_gone, request))


def _turn_to_view(
    site: Site, stored: StoredAnalysis, request: Request, voxels: int
) -> AbstractContextManager[object]:
    """A page asks for many small pictures at once, and they cost less than a place in the queue."""
    return _turn(site, stored, request) if voxels > SMALL_VOXELS else nullcontext()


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
        scores = site.scans.outline_scores(stored.scan_id, stored.id)
        content = gzip.compress(_encoding(site, stored).thinned(scores).tobytes(), compresslevel=1)
    return Response(content, headers={"Content-Encoding": "gzip"}, media_type=BYTES)


def _thumbnail(site: Site, stored: StoredAnalysis, request: Request) -> Response:
    """The middle slice, without an outline, so that it gives no answer away."""
    scan = site.scans.load(stored.scan_id)
    with _turn_to_view(site, stored, request, scan.voxels[0].size):
        image, _ = model_view(scan, len(scan.voxels) // 2, size_px=THUMBNAIL_PX)
    png = cv2.imencode(".png", as_bytes(image, (0, 1)))[1].tobytes()
    return Response(png, media_type="image/png")


def _export(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    if request.path_params["kind"] not in list(Export):
        return None
    kind = Export(request.path_params["kind"])
    user = request.state.user
    change = since_prior(site, user, stored) if kind is Export.PDF else ()
    with _turn(site, stored, request):
        result, code = site.analyses.result_of(stored), site.cases.code_of(stored)
        cards = site.analyses.cards_of(result.analysis)
        accuracy = public_field(site).words(stored.model) if kind is Export.PDF else None
        try:
            files = export(
                kind,
                result,
                cards,
                f"case {code}",
                field_accuracy=accuracy or NO_FIELD_ACCURACY,
                change=change,
            )
        except UnreadableError as error:
            raise SiteError(f"Sorry, {error.cause}.") from error
    return _attachment(files, file_stem(stored, code))


def _study_outlines(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    """For those who may open the case, like its exports: a report opens only one series."""
    if (case := site.cases.open(request.state.user, stored.case_id)) is None:
        return None
    with _turn_to_view(site, stored, request, site.scans.voxels(stored.scan_id).size):
        if (bits := outline_bits(site.studies.of(case.series), stored.position)) is None:
            return None
        content = gzip.compress(_encoding(site, stored).thinned(bits).tobytes(), compresslevel=1)
    return Response(content, headers={"Content-Encoding": "gzip"}, media_type=BYTES)


def _study_export(site: Site, stored: StoredAnalysis, request: Request) -> Response | None:
    case = site.cases.open(request.state.user, stored.case_id)
    if case is None or request.path_params["kind"] not in list(Export):
        return None
    kind, code = Export(request.path_params["kind"]), case.row.code
    user = request.state.user
    change = study_change(site, user, case) if kind is Export.PDF else []
    with _turn(site, stored, request):
        study = site.studies.of(case.series)
        cards = [card for each in case.series for card in site.analyses.cards_of(each.analysis)]
        accuracy = public_field(site).words(stored.model) or NO_FIELD_ACCURACY
        try:
            files = export(
                kind, study, cards, f"case {code}", field_accuracy=accuracy, change=change
            )
        except UnreadableError as error:
            raise SiteError(f"Sorry, {error.cause}.") from error
    return _attachment(files, f"{code}-study")


def _attachment(files: list[ExportFile], stem: str) -> Response | None:
    if not files:
        return None
    name = stem + files[0].suffix
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(
        files[0].content, headers=headers, media_type=mimetypes.guess_type(name)[0] or BYTES
    )
