"""A library on the C++ runtime whose simulated kernel can be told to go wrong."""

import re
from pathlib import Path

from gemmgen.base import process


def link_failing(folder):
    """Links the objects that `make sim` has left in the folder with failing_platform.cpp."""
    name = "_ZN7gg_host13open_platformERKNS_8SettingsE"
    source = Path(__file__).with_name("failing_platform.cpp")
    objects = [path for path in folder.glob("build/*.o") if not re.search("xrt|uio", path.name)]
    flags = ["-std=c++17", "-shared", "-fPIC", "-I.", f'-DWRAPPED="{name}"', f"-Wl,--wrap={name}"]
    process.run(["g++", *flags, source, *objects, "-o", "failing.so"], cwd=folder)
    return folder / "failing.so"
