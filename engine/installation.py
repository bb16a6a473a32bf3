"""Whether this Netloupe is pip's or the download, and so how a user gets a package that it lacks."""

import sys

IS_BUNDLE: bool = getattr(sys, "frozen", False)


def how_to_install(packages: str) -> str:
    """A sentence, for packages that the download does not carry."""
    if IS_BUNDLE:
        return f"The download cannot take more packages. Install Netloupe with pip, and then: pip install {packages}"
    return f"Install with: pip install {packages}"
