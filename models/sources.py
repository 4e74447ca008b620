"""Our data sources as a reader would know them. Tables and cards file each under a short code."""

from candidscan.data.vocabulary import Sequence

SEQUENCE_NAMES = {each: str(each) for each in Sequence}
SEQUENCE_NAMES |= {Sequence.T1C: "contrast T1", Sequence.T1: "plain T1"}
SOURCE_NAMES = {
    "cheng": "three tumour types from China",
    "lgg": "lower-grade gliomas from the United States",
    "brats18": "gliomas from the 2018 BraTS challenge",
    "brats-planes": "gliomas from the BraTS challenges, in three planes",
    "rsna-boxes": "gliomas from the 2021 RSNA challenge",
    "msd": "gliomas from the Medical Segmentation Decathlon",
    "feltrin": "pictures from a teaching site",
    "ixi": "healthy volunteers from London, in blurred slices",
    "ixi-sharp": "healthy volunteers from London",
    "heads": "volunteers and people with multiple sclerosis",
    "tumour-free": "people with ageing, dementia, stroke or other diseases",
    "ms-cyprus": "multiple sclerosis from Cyprus",
    "other-disease": "multiple sclerosis from Slovenia, and one stroke",
    "teaching": "teaching images of many diseases",
    "not-brain-mri": "CT, X-ray, body MRI, photos and more",
    "brats-africa": "gliomas from Nigeria",
    "ms-baghdad": "multiple sclerosis from Iraq",
    "web": "pictures from the web",
    "sarcoma-ct": "sarcomas on CT",
}
# Older cards, such as those of a site's fine-tuned models, name sources by their codes.
CODES_IN_LIMITS = {
    "The feltrin pictures": "The pictures from a teaching site",
    "The msd patients": "The Medical Segmentation Decathlon's patients",
    "the lgg or brats18 test patients": "the other glioma test patients",
}


def source_name(code: str) -> str:
    """Return the reader's name of a source. One that is not ours keeps its own name."""
    return SOURCE_NAMES.get(code, code)


def limit_words(limit: str) -> str:
    """Return one of a card's limits without the code of any source."""
    for coded, plain in CODES_IN_LIMITS.items():
        limit = limit.replace(coded, plain)
    return limit
