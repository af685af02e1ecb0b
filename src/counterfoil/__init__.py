"""Synthetic bank data that adds up, evidence of its fidelity and privacy, and fraud detectors."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
