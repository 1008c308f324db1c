import shutil
from pathlib import Path

import pytest
from fakes import create_fake_stylizer
from PIL import Image

from brushcam import BrushcamError
from brushcam.core.directories import create_data_directory
from brushcam.styles.library import StyleLibrary

TUNED_PATH = Path(__file__).parents[2] / "files/version-1.brush"


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("../My Été.PNG", "my-été"),
        ("Udnie.png", "udnie-2"),
        ("none.jpg", "none-2"),
        ("_.png", "image"),
        ("हिन्दी ที่.png", "हिन्दी-ที่"),
    ],
)
def test_added_style_gets_an_unused_name_after_the_builtin_ones(style_path, file_name, expected):
    library = StyleLibrary(["udnie"])
    assert library.add_style(style_path, file_name) == expected
    assert list(library.list_sources()) == ["udnie", expected]


def test_file_with_a_library_name_is_not_that_style(style_path):
    library = StyleLibrary(["udnie"])
    source = library.get_source(library.add_style(style_path, "custom.png"))
    load_style = create_fake_stylizer().load_style
    assert library.find_source(load_style(source)) == source
    assert library.find_source(load_style("udnie")) == "udnie"
    for name in ("udnie.png", "custom.png"):
        assert library.find_source(load_style(shutil.copy(style_path, name))) is None


def test_same_content_is_stored_once_under_any_name_or_format(style_path):
    library = StyleLibrary([])
    (create_data_directory("styles") / "damaged.png").write_bytes(b"invalid")
    image = Image.open(style_path)
    image.save("copy.bmp")
    image.rotate(180).save("rotated.png")
    files = [style_path, style_path, Path("copy.bmp"), Path("rotated.png"), TUNED_PATH, TUNED_PATH]
    names = [library.add_style(file, f"{index}.png") for index, file in enumerate(files)]
    assert names == ["0", "0", "0", "3", "4", "4"]
    assert list(library.list_sources()) == ["0", "3", "4", "damaged"]


def test_rename_and_remove_include_an_image_that_a_tuned_file_shadows(style_path):
    directory = create_data_directory("styles")
    shutil.copy(style_path, directory / "Old.png")
    shutil.copy(TUNED_PATH, directory / "Old.brush")
    library = StyleLibrary([])
    assert library.rename_style("Old", "old") == "old"
    assert library.rename_style("old", "../New v1.2") == "new-v1-2"
    assert sorted(file.name for file in directory.iterdir()) == ["new-v1-2.brush", "new-v1-2.png"]
    library.remove_style("new-v1-2")
    assert not any(directory.iterdir())


@pytest.mark.parametrize(
    ("name", "new_name", "expected_cause"),
    [
        ("first", "Second", "already"),
        ("first", "udnie", "already"),
        ("first", "none", "already"),
        ("first", "..", "a letter"),
        ("udnie", "third", "no user style"),
        ("../styles/first", "third", "no user style"),
    ],
)
def test_rejected_rename_changes_no_file(style_path, name, new_name, expected_cause):
    for stem in ("first", "Second"):
        shutil.copy(style_path, create_data_directory("styles") / f"{stem}.png")
    library = StyleLibrary(["udnie"])
    with pytest.raises(BrushcamError, match=expected_cause):
        library.rename_style(name, new_name)
    assert list(library.list_sources()) == ["udnie", "Second", "first"]
