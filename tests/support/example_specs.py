"""The examples' designs. Tests that use them share their builds."""

from pathlib import Path

import gemmgen

EXAMPLES = Path(__file__).parents[2] / "examples"
FLOAT_LAYERS = gemmgen.load(EXAMPLES / "float_layers.yaml")
INT8_LAYERS = gemmgen.load(EXAMPLES / "int8_layers.yaml")
