"""PDF: the text that its pages show, and none of its metadata but the title."""

from ctypes import c_float, c_uint
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from gateway.reader.extract.text import Unreadable
from gateway.reader.values import Content

Area = tuple[float, float, float, float]
"""Its left, bottom, right and top."""

MIN_POINTS = 1
_MAX_BACKGROUNDS = 200
_NOT_DRAWN = pdfium.FPDF_TEXTRENDERMODE_INVISIBLE, pdfium.FPDF_TEXTRENDERMODE_CLIP
_OUTLINED = pdfium.FPDF_TEXTRENDERMODE_STROKE, pdfium.FPDF_TEXTRENDERMODE_FILL_STROKE


def read(body: bytes) -> Content:
    try:
        with pypdfium2.PdfDocument(body) as document:
            pages = [_text(page) for page in document]
            title = document.get_metadata_value("Title")
    except pypdfium2.PdfiumError as error:
        locked = "password" in str(error).lower()
        raise Unreadable("is an encrypted PDF" if locked else "is a broken PDF") from None
    # PDFium marks a hyphen that only ended a line.
    text = "\n\n".join(pages).replace("\r\n", "\n").replace("\ufffe", "")
    return Content(text.strip(), title)


def _text(page: Any) -> str:
    objects = list(page.get_objects())
    images = [_area(each) for each in objects if each.type == pdfium.FPDF_PAGEOBJ_IMAGE]
    painted = [_area(each) for each in objects if _is_painted(each)]
    backgrounds = sorted(images + painted, key=_size, reverse=True)[:_MAX_BACKGROUNDS]
    sheet = page.get_bbox()
    scans = [image for image in images if _size(image) > _size(sheet) / 20]
    for each in objects:
        if each.type == pdfium.FPDF_PAGEOBJ_TEXT and not _is_seen(each, sheet, backgrounds, scans):
            pdfium.FPDFPageObj_SetIsActive(each, False)
    return str(page.get_textpage().get_text_range())


def _is_seen(text: Any, sheet: Area, backgrounds: list[Area], scans: list[Area]) -> bool:
    area, mode = _area(text), pdfium.FPDFTextObj_GetTextRenderMode(text)
    if not _overlap(area, sheet) or _points(text) < MIN_POINTS:
        return False
    *color, opacity = _color(text, stroke=mode in _OUTLINED)
    # A scan's text layer is not drawn, since the picture under it shows the same words.
    if mode in _NOT_DRAWN or opacity < 5:
        return any(_overlap(area, scan) for scan in scans)
    is_white = min(color) > 250 and (mode not in _OUTLINED or min(_color(text)[:3]) > 250)
    return not is_white or any(_overlap(area, each) for each in backgrounds)


def _is_painted(shape: Any) -> bool:
    if shape.type != pdfium.FPDF_PAGEOBJ_PATH:
        return bool(shape.type == pdfium.FPDF_PAGEOBJ_SHADING)
    filled, stroked = pdfium.c_int(), pdfium.c_int()
    pdfium.FPDFPath_GetDrawMode(shape, filled, stroked)
    return bool(filled.value) and min(_color(shape)[:3]) <= 250


def _color(item: Any, *, stroke: bool = False) -> list[int]:
    """Return red, green, blue and opacity. A pattern counts as black."""
    parts = [c_uint(0), c_uint(0), c_uint(0), c_uint(255)]
    (pdfium.FPDFPageObj_GetStrokeColor if stroke else pdfium.FPDFPageObj_GetFillColor)(item, *parts)
    return [part.value for part in parts]


def _points(text: Any) -> float:
    pdfium.FPDFTextObj_GetFontSize(text, size := c_float())
    matrix = _on_page(text, text.get_matrix())
    left, bottom, right, top = _area(text)
    # A font of the file's own drawing can have any scale, so the ink counts too.
    return float(
        max(abs(size.value) * abs(complex(matrix.c, matrix.d)), min(top - bottom, right - left))
    )


def _area(item: Any) -> Area:
    area: Area = _on_page(item, pypdfium2.PdfMatrix()).on_rect(*item.get_bounds())
    return area


def _on_page(item: Any, matrix: Any) -> Any:
    """Apply the transforms of the forms that an object is in."""
    while item := item.container:
        matrix = matrix.multiply(item.get_matrix())
    return matrix


def _size(area: Area) -> float:
    return (area[2] - area[0]) * (area[3] - area[1])


def _overlap(one: Area, other: Area) -> bool:
    return one[0] <= other[2] and other[0] <= one[2] and one[1] <= other[3] and other[1] <= one[3]
