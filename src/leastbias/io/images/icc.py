"""The transfer function that an ICC profile states."""

from io import BytesIO

# The sRGB code that a profile's mid-grey (128) converts to, for each encoding.
_MID_GREY_CODES = {"srgb": 128, "linear": 188}
_CODE_TOLERANCE = 3  # admits gamma 2.2, as in Adobe RGB, but not gamma 1.8


def classify_icc_profile(icc_profile: bytes | None) -> str | None:
    """Return "srgb" or "linear" if the profile's tone curve is one of those, else None."""
    if not icc_profile:
        return None
    from PIL import Image, ImageCms

    try:
        profile = ImageCms.ImageCmsProfile(BytesIO(icc_profile))
        mode = "L" if profile.profile.xcolor_space.strip() == "GRAY" else "RGB"
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):  # viewers also ignore a damaged profile
        return None
    green_code = transform.apply(Image.new(mode, (1, 1), "#808080")).tobytes()[1]
    for encoding, expected_code in _MID_GREY_CODES.items():
        if abs(green_code - expected_code) <= _CODE_TOLERANCE:
            return encoding
    return None
