"""The driver's epilogue options, as the reference takes them."""

from collections.abc import Mapping
from typing import Any

from gemmgen_runtime.driver.byte_steps import RESIDUAL_NUMBERS
from gemmgen_runtime.driver.options import SIDE_ARRAYS


def epilogue_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as the driver has checked them, in the form that the reference's `Epilogue` takes."""
    fields = dict(options)
    for name in SIDE_ARRAYS.keys() & options.keys():
        fields[name] = options[name][:, 0] if len(options[name]) != 1 else options[name][0, 0]
    if "table" in options:
        fields["table"] = options["table"][0, 0]
    if len(options.get("residual", ())) == 1:
        fields["residual"] = options["residual"][0]
    for name in options.keys() & {"c_zero", *RESIDUAL_NUMBERS}:
        fields[name] = int(options[name])
    return fields
