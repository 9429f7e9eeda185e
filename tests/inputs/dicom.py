"""Small DICOM files. Masks are (column, row, slice), and affines go to RAS."""

import io

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from tests.inputs.writers import LPS


def item(**values):
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def saved(kind, **values):
    dataset = item(SOPClassUID=kind, SOPInstanceUID="1.2.3.99", **values)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    pydicom.dcmwrite(buffer := io.BytesIO(), dataset, enforce_file_format=True)
    return buffer.getvalue()


def decimals(values):
    return [f"{value:.4f}" for value in np.ravel(values)]


def plane(affine, index):
    lps = (LPS @ affine)[:3]
    steps = np.linalg.norm(lps[:, :3], axis=0)
    return (
        {"ImagePositionPatient": decimals(lps @ [0, 0, index, 1])},
        {"ImageOrientationPatient": decimals((lps[:, :2] / steps[:2]).T)},
        {"PixelSpacing": decimals(steps[1::-1]), "SliceThickness": f"{steps[2]:.4f}"},
    )


def scan(shape, affine, series="1.2.3"):
    """The headers of a series' images."""
    size = {"Columns": shape[0], "Rows": shape[1], "SeriesInstanceUID": series}
    planes = (plane(affine, index) for index in range(shape[2]))
    return [saved(uid.CTImageStorage, **size, **a, **b, **c) for a, b, c in planes]


def seg(masks, affine, series="1.2.3", **more):
    """Binary, without its empty frames."""
    frames, pixels = [], []
    for number, mask in enumerate(masks.values(), start=1):
        for index in np.flatnonzero(mask.any(axis=(0, 1)))[::-1]:
            pixels.append(mask[:, :, index].T)
            frames.append(
                item(
                    PlanePositionSequence=[item(**plane(affine, index)[0])],
                    SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
                )
            )
    _, orientation, measures = plane(affine, 0)
    shared = item(
        PlaneOrientationSequence=[item(**orientation)], PixelMeasuresSequence=[item(**measures)]
    )
    return saved(
        uid.SegmentationStorage,
        SegmentationType="BINARY",
        ReferencedSeriesSequence=[item(SeriesInstanceUID=series)],
        SegmentSequence=[
            item(SegmentNumber=n, SegmentLabel=name) for n, name in enumerate(masks, 1)
        ],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        NumberOfFrames=len(frames),
        Rows=pixels[0].shape[0],
        Columns=pixels[0].shape[1],
        BitsAllocated=1,
        BitsStored=1,
        SamplesPerPixel=1,
        PixelRepresentation=0,
        PhotometricInterpretation="MONOCHROME2",
        PixelData=np.packbits(pixels, bitorder="little").tobytes(),
        **more,
    )


def rtstruct(masks, affine, series="1.2.3", **more):
    """With a rectangle around each run of voxels."""

    def contours(mask):
        edges = np.argwhere(np.diff(mask.T, prepend=False, append=False)).reshape(-1, 2, 3)
        for (k, j, start), (_, _, stop) in edges:
            corners = [(start, j), (stop, j), (stop, j + 1), (start, j + 1)]
            points = [(LPS @ affine @ [x - 0.5, y - 0.5, k, 1])[:3] for x, y in corners]
            yield item(ContourGeometricType="CLOSED_PLANAR", ContourData=decimals(points))

    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    return saved(
        uid.RTStructureSetStorage,
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name) for n, name in enumerate(masks, 5)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=list(contours(mask)))
            for n, mask in enumerate(masks.values(), 5)
        ],
        **more,
    )
