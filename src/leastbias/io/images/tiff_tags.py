"""The TIFF tags that calibrate an image: resolution, and ImageJ, OME and GeoTIFF metadata."""

from typing import Any

from leastbias.errors import require_extra
from leastbias.io.images.model import METRES_PER_INCH, PixelSize, create_pixel_size
from leastbias.io.images.orientation import ORIENTATION_TAG

NO_DATA_TAG = 42113  # GDAL_NODATA
_COPIED_TAGS = (
    ORIENTATION_TAG,
    NO_DATA_TAG,
    *(271, 272, 315, 33432),  # make, model, artist and copyright
    *(286, 287),  # position
    *(33550, 33922, 34264, 34735, 34736, 34737, 42112),  # GeoTIFF, and GDAL's scale and offset
)
# By the names of ImageJ and OME, and by the codes of ResolutionUnit.
_METRES_PER_UNIT: dict[str | int, float] = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00B5m", "micron", "microns", 5), 1e-6),
    **dict.fromkeys(("mm", 4), 1e-3),
    **dict.fromkeys(("cm", 3), 1e-2),
    **dict.fromkeys(("in", "inch", 2), METRES_PER_INCH),
    "m": 1.0,
    "nm": 1e-9,
    "Å": 1e-10,
    "pm": 1e-12,
}
_NO_UNITS = (None, 1, "", "pixel", "pixels")


def read_pixel_size(file: Any) -> PixelSize | None:
    tags = file.pages[0].tags
    width = height = 0.0
    unit = tags.valueof("ResolutionUnit", 2)  # the specification's default is the inch
    if "XResolution" in tags and all(resolution := file.pages[0].resolution):
        width, height = 1 / resolution[0], 1 / resolution[1]
    if file.is_imagej:
        unit = file.imagej_metadata.get("unit", unit)
    if file.is_ome:
        pixels = _find_ome_elements(_parse_xml(file.ome_metadata), "Pixels")[0]
        if pixels.hasAttribute("PhysicalSizeX"):
            width = float(pixels.getAttribute("PhysicalSizeX"))
            height = float(pixels.getAttribute("PhysicalSizeY") or width)
            unit = pixels.getAttribute("PhysicalSizeXUnit") or "µm"
    if scale := tags.valueof("ModelPixelScaleTag"):
        width, height, unit = scale[0], scale[1], "map unit"
    if unit in _NO_UNITS:
        return None
    if factor := _METRES_PER_UNIT.get(unit):
        return create_pixel_size(width * factor, height * factor, "m")
    return create_pixel_size(width, height, str(unit))


def build_pixel_size_options(size: PixelSize | None) -> dict[str, Any]:
    """Return the arguments of `tifffile.imwrite` that store `size`."""
    if size is None:
        return {}
    if size.unit == "m":
        return {
            "resolution": (0.01 / size.width, 0.01 / size.height),
            "resolutionunit": "centimeter",
        }
    # TIFF has only units of length. ImageJ's description is the convention for any other.
    return {
        "resolution": (1 / size.width, 1 / size.height),
        "resolutionunit": "none",
        "description": f"ImageJ=1.11a\nunit={size.unit}\n".encode(),
    }


def copy_tag_options(file: Any) -> dict[str, Any]:
    """Return the arguments of `tifffile.imwrite` that reproduce this file's calibration."""
    page = file.pages[0]
    tags = [page.tags[code].astuple() for code in _COPIED_TAGS if code in page.tags]
    if imagej_metadata := page.tags.valueof("IJMetadata"):
        tifffile = require_extra("tifffile", "astro")
        tags += tifffile.imagej_metadata_tag(imagej_metadata, file.byteorder)
    description = _detach_ome_xml(file.ome_metadata) if file.is_ome else page.description
    options = {
        "byteorder": file.byteorder,
        "colormap": page.colormap,
        "description": description.encode() or None,
        "extratags": tags,
    }
    if "XResolution" in page.tags and all(resolution := page.resolution):
        options |= {"resolution": resolution, "resolutionunit": page.resolutionunit}
    return options


def _detach_ome_xml(xml: str) -> str:
    """Remove the references by which a copy would lead readers to the original file's pixels."""
    document = _parse_xml(xml)
    if document.documentElement.hasAttribute("UUID"):
        document.documentElement.removeAttribute("UUID")
    for index, element in enumerate(_find_ome_elements(document, "TiffData")):
        if index == 0:  # an empty element stands for every page of this file, in order
            empty_element = document.createElementNS(element.namespaceURI, element.tagName)
            element.parentNode.insertBefore(empty_element, element)
        element.parentNode.removeChild(element)
    return document.toxml()


def _parse_xml(xml: str) -> Any:
    from xml.dom.minidom import parseString

    return parseString(xml)


def _find_ome_elements(document: Any, name: str) -> list[Any]:
    return list(document.getElementsByTagNameNS("*", name))
