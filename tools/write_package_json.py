"""Write package.json, by which mip installs the device package. Run it when a module is added."""

import json
from pathlib import Path

from etwire import __version__
from etwire_host.boards.package import package_sources

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    pairs = ([f"etwire/{name}", f"device/etwire/{name}"] for name in package_sources())
    urls = ",\n".join(f"    {json.dumps(pair)}" for pair in pairs)
    text = f'{{\n  "version": "{__version__}",\n  "urls": [\n{urls}\n  ]\n}}\n'
    (ROOT / "package.json").write_text(text)
