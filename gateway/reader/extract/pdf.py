"""PDF: the text of its pages, and none of its metadata but the title."""

from gateway.reader.extract.text import Unreadable
from gateway.reader.values import Content


def read(body: bytes) -> Content:
    import pypdfium2

    try:
        with pypdfium2.PdfDocument(body) as document:
            pages = [page.get_textpage().get_text_range() for page in document]
            title = document.get_metadata_value("Title")
    except pypdfium2.PdfiumError as error:
        locked = "password" in str(error).lower()
        raise Unreadable("is an encrypted PDF" if locked else "is a broken PDF") from None
    # PDFium marks a hyphen that only ended a line.
    text = "\n\n".join(pages).replace("\r\n", "\n").replace("\ufffe", "")
    return Content(text.strip(), title)
