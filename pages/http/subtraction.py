"""A stored scan minus an earlier one, in the form in which the viewer loads any scan."""

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from candidscan.pages.site import Site
from candidscan.pages.widgets.viewer_data import Encoding
from candidscan.service.intake.access import Access
from candidscan.service.patients.follow_ups import follow_up_of
from candidscan.service.storage.audit_log import SAW_SCAN
from candidscan.service.storage.tables import StoredAnalysis

WINDOW = (-0.75, 0.75)
"""In shares of the median tissue's brightness, so that no change is mid-grey."""
SLAB_VOXELS = 4_000_000


def subtraction_voxels(site: Site, later: StoredAnalysis, request: Request) -> Response | None:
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
    subtraction, encoding = (
        follow_up.subtraction(before, now),
        Encoding.of(now.voxels.shape, WINDOW),
    )
    slabs = (subtraction.slices(at, min(step, end - at)) for at in range(first, end, step))
    headers = {"Content-Encoding": "identity"}
    return StreamingResponse(map(encoding.encode, slabs), 200, headers, "application/octet-stream")
