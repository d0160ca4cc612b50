"""The part of `jvmpods check` that knows our operators. Nothing here contacts anything."""

from jvmpods.check.checker import Checker

__all__ = ["Checker"]
