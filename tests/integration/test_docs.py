"""The manual's examples run, its links resolve, and its reference is complete."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from cli_runner import invoke_cli
from helpers import create_clip, decode_frames
from PIL import Image

from brushcam.cli import brushcam
from brushcam.masks.model_file import MODEL_SHA256, MODEL_URL
from brushcam.models.directory import DEFAULT_MODEL, resolve_model_directory
from brushcam.styles.catalog import DEFAULT_STYLE, WORKS

ROOT = Path(__file__).parents[2]
RELEASED_DOCS = ROOT / "tests/files/docs-0.2.0"  # only the examples of each page
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def list_examples(page, language):
    """`page` is the name of a current page, or a path. Each line of an `sh` block is one example."""
    blocks = re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)
    return "".join(blocks).splitlines() if language == "sh" else blocks


# The changelog's steps for a program that runs the step graph: the only example of 0.2.0 that needs any.
UPGRADE_STEPS = {
    'vectors.npz")["great-wave"]': 'vectors/great-wave.npy")',
    '"frame": frame,': '"frame": frame, "layer": np.full_like(frame, 128),',
    'inputs["statistics"] =': 'inputs["statistics"], _ =',
}


def run_examples(page, skipped_examples=()):
    """Write the page's `toml` block, and run its `sh` blocks and then its `python` blocks."""
    command_lines, python_examples = (
        [example for example in list_examples(page, language) if example not in skipped_examples]
        for language in ("sh", "python")
    )
    assert command_lines or python_examples
    for timeline in list_examples(page, "toml"):
        Path("timeline.toml").write_text(timeline)
    for command_line in command_lines:
        program, *arguments = shlex.split(command_line, comments=True)
        assert program == "brushcam"
        result = invoke_cli(*arguments)
        assert result.returncode == 0, result.stderr
    for example in python_examples:
        for old, new in UPGRADE_STEPS.items() if "vectors.npz" in example else ():
            example = example.replace(old, new)
        exec(example, {})


def list_changed_examples(released_page):
    """Return the examples that the current page of that name lacks, or that read a timeline that it lacks."""
    released, current = (
        {example for language in ("sh", "python", "toml") for example in list_examples(page, language)}
        for page in (released_page, released_page.name)
    )
    has_new_timeline = list_examples(released_page, "toml") != list_examples(released_page.name, "toml")
    return {text for text in released if text not in current or (has_new_timeline and "timeline.toml" in text)}


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_valid_link(page, link):
    file_name, _, anchor = link.partition("#")
    target = page.parent / file_name if file_name else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.fixture
def example_inputs(scene, half_mask, tmp_path):
    for name in ("photo.jpg", "painting.jpg"):
        Image.fromarray(scene).save(name)
    for name in ("wall.png", "halves.png"):
        Image.fromarray(half_mask).save(name)
    create_clip(tmp_path / "clip.mp4")
    for name in ("talk.mp4", "person.mp4"):
        shutil.copy("clip.mp4", name)


@pytest.mark.usefixtures("example_inputs")
def test_quick_start_writes_the_files_it_names():
    run_examples("quickstart.md")
    for name in ("photo-styles.jpg", "photo-great-wave.jpg", "clip-painting.mp4"):
        assert name in read_page("quickstart.md")
        assert Path(name).is_file()


@pytest.mark.usefixtures("example_inputs")
def test_python_examples_run():
    run_examples("python.md")
    with Image.open("photo-stylized.jpg") as image:
        assert image.size == (320, 192)
    assert len(decode_frames("out.mp4")) == 10


@pytest.mark.usefixtures("example_inputs", "cached_segmenter")
@pytest.mark.parametrize("page_name", ["masks.md", "presets.md", "internals.md", "gpu.md"])
def test_extension_examples_run(page_name):
    run_examples(page_name)


@pytest.mark.usefixtures("example_inputs")
def test_timeline_examples_run():
    run_examples("timelines.md")
    assert decode_frames("compare.mp4").shape[2] == 2 * decode_frames("clip.mp4").shape[2]


@pytest.mark.usefixtures("example_inputs", "cached_segmenter")
@pytest.mark.parametrize(("page_name", "output"), [("recipes.md", "matte.mov"), ("sound.md", "intro.mp4")])
def test_music_examples_run(page_name, output, tmp_path):
    create_clip(tmp_path / "song.mp4", has_audio=True)
    run_examples(page_name)
    assert len(decode_frames(output)) == 10


def test_onnx_examples_run_without_importing_brushcam():
    # The bundled directory stands in for `brushcam export -o model`, which takes minutes.
    shutil.copytree(resolve_model_directory(DEFAULT_MODEL), "model")
    assert ["brushcam" in example for example in list_examples("onnx.md", "python")] == [False, False]
    run_examples("onnx.md")


@pytest.mark.usefixtures("example_inputs", "cached_segmenter")
@pytest.mark.parametrize(
    "page", list(filter(list_changed_examples, sorted(RELEASED_DOCS.glob("*.md")))), ids=lambda page: page.name
)
def test_examples_of_the_previous_release_run(page):
    """An unchanged example runs in its page's own test, and here only if it creates the input of another."""
    shutil.copytree(resolve_model_directory(DEFAULT_MODEL), "model")
    unchanged = {*list_examples(page, "sh"), *list_examples(page, "python")} - list_changed_examples(page)
    run_examples(page, {example for example in unchanged if "--save-preset" not in example})


@pytest.mark.parametrize("directory", [ROOT / "docs", RELEASED_DOCS], ids=lambda directory: directory.name)
def test_indented_commands_parse(directory):
    """Most need a camera, a cluster or hours of training, so they are not run."""
    text = "".join(map(read_page, directory.glob("*.md")))
    command_lines = re.findall(r"^    brushcam (.*)", text.replace("\\\n", ""), re.MULTILINE)
    assert command_lines
    for name, *arguments in (shlex.split(line, comments=True) for line in command_lines):
        brushcam.get_command(click.Context(brushcam), name).make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https:)([^)]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not is_valid_link(page, link)] == []


def test_reference_lists_every_command_and_option():
    reference = read_page("reference.md")
    documented_flags = set(re.findall(r"`(--[\w-]+)", reference))
    context = click.Context(brushcam)
    for name in brushcam.list_commands(context):
        assert f"| `{name}" in reference
        parameters = brushcam.get_command(context, name).params
        flags = {flag for parameter in parameters for flag in parameter.opts if flag.startswith("--")}
        assert flags <= documented_flags


def test_masks_page_states_the_segmentation_model():
    assert f"    {MODEL_URL}\n    {MODEL_SHA256}\n" in read_page("masks.md")


def test_reference_states_the_default_style_and_the_style_count():
    assert f"| `{DEFAULT_STYLE}` | One of the {len(WORKS)} built-in styles" in read_page("reference.md")
