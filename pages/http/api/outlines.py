"""Listing and uploading the corrected outlines of a series."""

from datetime import datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, File, Form, UploadFile
from pydantic import BaseModel, Field
from starlette.requests import Request

from candidscan.inference.measure.lesions import voxel_ml
from candidscan.pages.http.api.analyses import LimitedRoute, as_input_file
from candidscan.pages.http.api.context import Call, Caller, Page, Paging
from candidscan.pages.http.faults import stop_if_gone
from candidscan.service.storage.audit_log import SAW_ANSWER
from candidscan.service.storage.review_tables import OutlineVersion
from candidscan.service.storage.tables import StoredAnalysis
from candidscan.service.vocabulary import OutlineSource

router = APIRouter(tags=["outlines"], route_class=LimitedRoute)


class OutlineOut(BaseModel):
    version: int = Field(description="From 1 for each series. 0 stands for the model's outline.")
    based_on: int = Field(description="The latest version that its author knew.")
    author: str = Field(description="Empty for a guest.")
    created_at: datetime
    source: OutlineSource
    voxels: int
    volume_ml: float | None = Field(description="Null where the scan's scale gives none.")
    approved: bool = Field(description="True for the one that a training set would take.")
    url: str = Field(description="Of its NIfTI file, on the grid of `/scans/ID/scan.nii.gz`.")


class UploadedOutline(OutlineOut):
    notes: list[str] = Field(description="How the file was changed to fit, such as by resampling.")


@router.get("/analyses/{analysis_id}/outlines")
def list_outlines(call: Call, analysis_id: str, window: Paging) -> Page[OutlineOut]:
    """People's versions of a series' outline, oldest first."""
    stored = call.analysis(analysis_id)
    call.site.audit_log.saw(call.user, SAW_ANSWER, stored)
    versions = call.site.outlines.versions(stored)
    shown = versions[window.offset : window.offset + window.limit]
    return window.page([_described(call, stored, each) for each in shown], len(versions))


@router.post("/analyses/{analysis_id}/outlines", status_code=201)
def upload_outline(
    call: Call,
    request: Request,
    analysis_id: str,
    file: Annotated[UploadFile, File(description="NIfTI, NRRD, DICOM SEG, or a picture's PNG.")],
    based_on: Annotated[int | None, Form(ge=0, description="By default, the latest.")] = None,
) -> UploadedOutline:
    """Add a version. Sending the latest one again returns it, so a retry is safe."""
    site, stored = call.site, call.analysis(analysis_id)
    site.audit_log.saw(call.user, SAW_ANSWER, stored)
    with site.turn_to_export(call.user, stored, partial(stop_if_gone, request)):
        content = as_input_file(file)
        version, notes = site.outlines.upload(call.user, stored, content, based_on=based_on)
        return UploadedOutline(**dict(_described(call, stored, version)), notes=list(notes))


def _described(call: Caller, stored: StoredAnalysis, version: OutlineVersion) -> OutlineOut:
    outlines = call.site.outlines
    voxels, approved = int(outlines.mask(stored, version.number).sum()), outlines.approved(stored)
    each_ml = voxel_ml(outlines.scan(stored))
    return OutlineOut(
        **version.model_dump(include={"based_on", "author", "created_at", "source"}),
        version=version.number,
        voxels=voxels,
        volume_ml=each_ml and round(voxels * each_ml, 3),
        approved=approved is not None and approved.id == version.id,
        url=f"/scans/{stored.id}/outlines/{version.number}.nii.gz",
    )
