"""Installs conda-forge packages into a folder: `python -m gemmgen.base.fetch PREFIX PACKAGE...`.

It runs as a child process, so that Ctrl-C stops the download at once.
"""

import asyncio
import re
import shutil
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def _fetch(prefix: Path, packages: list[str]) -> None:
    downloads = prefix / "downloads"
    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"downloading {len(records)} packages, {megabytes:.0f} MB", flush=True)
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    shutil.rmtree(downloads)
    _escape_prefix(prefix)


def _escape_prefix(prefix: Path) -> None:
    """conda writes the prefix into GCC's specs as it is, and a space there breaks every link."""
    plain = bytes(prefix)
    escaped = re.sub(rb"[ %|\\]", rb"\\\g<0>", plain)
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.write_bytes(specs.read_bytes().replace(plain, escaped))


if __name__ == "__main__":
    try:
        asyncio.run(_fetch(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:  # rattler's errors share no base class
        sys.exit(str(error))
