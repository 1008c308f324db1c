from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_setup_lists_every_package():
    configuration = ConfigParser()
    configuration.read(ROOT / "setup.cfg")
    mappings = (line.split(" = ") for line in configuration["options"]["package_dir"].strip().splitlines())
    expected = {
        ".".join([package, *path.parent.relative_to(ROOT / directory).parts])
        for package, directory in mappings
        for path in (ROOT / directory).rglob("*.py")
    }
    assert set(configuration["options"]["packages"].split()) == expected
