"""An image's metadata, quality and bit depth, and `--output-size`."""

import logging
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from cli_runner import invoke_cli
from helpers import assert_rejected, compute_rms, create_clip, list_streams, read_timestamps
from hypothesis import given
from hypothesis import strategies as st
from long_renders import read_images
from PIL import Image, JpegImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from pillow_heif import register_heif_opener

from brushcam import stylize_image
from brushcam.media.images.metadata import ImageMetadata
from brushcam.pipeline.output_size import compute_output_size

AUTHOR, COPYRIGHT = "Zoë Ångström", "© 2026 Zoë"
XMP = f"""<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/"
xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/"><rdf:RDF>
<rdf:Description><dc:creator><rdf:Seq><rdf:li>{AUTHOR}</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li>{COPYRIGHT}</rdf:li><rdf:li>Droits</rdf:li></rdf:Alt></dc:rights>
<dc:coverage>SECRET</dc:coverage></rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def create_photo(path, image):
    exif = Image.Exif()
    exif.update({Base.Make: "Canon", Base.Model: "EOS R5", Base.Orientation: 6, Base.ImageDescription: "SECRET"})
    exif.update({Base.Artist: AUTHOR.encode(), Base.Copyright: COPYRIGHT.encode()})
    exif.update({Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2026:05:04 03:02:01", Base.FNumber: 2.8, Base.MakerNote: b"SECRET"}
    exif[IFD.Exif] |= dict.fromkeys([Base.BodySerialNumber, Base.LensSerialNumber, Base.ImageUniqueID], "SECRET")
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (47.0, 22.0, 30.0), GPS.GPSMapDatum: "SECRET"}
    register_heif_opener()
    tags = ImageMetadata(exif.tobytes()).load_exif() if Path(path).suffix == ".tif" else exif.tobytes()
    Image.fromarray(image).save(path, exif=tags, dpi=(300, 300))
    return path


def read_exif(path):
    with Image.open(path) as image:
        exif = image.getexif()
        return {**exif, **exif.get_ifd(IFD.Exif), "gps": exif.get_ifd(IFD.GPSInfo), "dpi": image.info.get("dpi")}


def read_credits(path):
    return [read_exif(path)[tag].encode("latin-1").decode() for tag in (Base.Artist, Base.Copyright)]


@pytest.mark.parametrize(
    ("source_suffix", "suffix"),
    [(suffix, suffix) for suffix in ("jpg", "png", "webp", "tif")] + [("heic", "jpg"), ("jpg", "tif"), ("jpg", "avif")],
)
def test_date_camera_credits_and_dpi_are_kept_and_nothing_private(identity_stylizer, scene, source_suffix, suffix):
    source, output = create_photo(Path(f"in.{source_suffix}"), scene), Path(f"out.{suffix}")
    stylize_image(source, output, identity_stylizer)
    tags = read_exif(output)
    expected = {Base.Model: "EOS R5", Base.DateTimeOriginal: "2026:05:04 03:02:01", Base.XResolution: 300, "gps": {}}
    assert {key: tags[key] for key in expected} == expected and float(tags[Base.FNumber]) == 2.8
    assert read_credits(output) == [AUTHOR, COPYRIGHT]
    assert suffix in ("webp", "avif") or tags["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert tags.get(Base.Orientation, 1) == 1 and Image.open(output).size == (192, 320)
    assert b"SECRET" in source.read_bytes() and b"SECRET" not in output.read_bytes()


def test_location_is_kept_on_request(fake_model, scene):
    assert invoke_cli("image", create_photo("in.jpg", scene), "-o", "out.jpg", "--keep-location").returncode == 0
    tags = read_exif("out.jpg")
    assert tags["gps"][GPS.GPSLatitude] == (47, 22, 30) and Base.BodySerialNumber not in tags


def test_embedded_thumbnail_is_omitted(identity_stylizer, scene):
    Image.fromarray(scene[:16, :16]).save("thumbnail.jpg")
    thumbnail = Path("thumbnail.jpg").read_bytes()
    first = b"II*\0\x08\0\0\0\1\0" + b"\x0f\1\2\0\4\0\0\0Sny\0" + b"\x1a\0\0\0"
    second = b"\2\0" + b"\1\2\4\0\1\0\0\0\x38\0\0\0" + b"\2\2\4\0\1\0\0\0" + len(thumbnail).to_bytes(4, "little")
    Image.fromarray(scene).save("in.jpg", exif=b"Exif\0\0" + first + second + bytes(4) + thumbnail)
    assert len(Image.open("in.jpg").getexif().get_ifd(IFD.IFD1)) == 2
    stylize_image("in.jpg", "out.jpg", identity_stylizer)
    assert read_exif("out.jpg")[Base.Make] == "Sny" and Path("out.jpg").read_bytes().count(b"\xff\xd8\xff") == 1


def test_credits_outside_exif_are_kept(identity_stylizer, scene):
    text, image = PngImagePlugin.PngInfo(), Image.fromarray(scene)
    text.add_itxt("Author", AUTHOR)
    text.add_itxt("Copyright", COPYRIGHT)
    image.save("text.png", pnginfo=text)
    image.save("xmp.jpg", xmp=XMP)
    values = {80: AUTHOR.encode(), 116: COPYRIGHT.encode()}
    records = b"".join(bytes([0x1C, 2, key, 0, len(value)]) + value for key, value in values.items())
    block = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + len(records).to_bytes(4) + records
    image.save("iptc.jpg", extra=b"\xff\xed" + (len(block) + 2).to_bytes(2) + block)
    for name in ("text.png", "xmp.jpg", "iptc.jpg"):
        stylize_image(name, "out.jpg", identity_stylizer, overwrite=True)
        assert read_credits("out.jpg") == [AUTHOR, COPYRIGHT] and b"SECRET" not in Path("out.jpg").read_bytes()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_image_without_metadata_gains_none(identity_stylizer, scene, suffix):
    Image.fromarray(scene).save(f"in.{suffix}")
    stylize_image(f"in.{suffix}", "out.jpg", identity_stylizer)
    assert read_exif("out.jpg") == {"gps": {}, "dpi": None}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_metadata_does_not_fail_the_image(identity_stylizer, scene):
    generator, exif = np.random.default_rng(0), Image.open(create_photo("in.jpg", scene)).info["exif"]
    for _ in range(60):
        damaged = np.frombuffer(exif.replace(b"\1\x12", b"\1\x11"), np.uint8).copy()  # without the orientation
        damaged[generator.integers(14, len(exif), 6)] = generator.integers(0, 13, 6)
        Image.fromarray(scene[:32, :32]).save("in.jpg", exif=damaged.tobytes(), dpi=(72, 72))
        for name in ("out.jpg", "out.tif", "out.avif"):
            stylize_image("in.jpg", name, identity_stylizer, overwrite=True, keep_location=True)
            assert Image.open(name).size == (32, 32)


@pytest.mark.parametrize("suffix", ["jpg", "webp", "avif"])
def test_higher_quality_is_closer_to_the_result(fake_model, style_path, suffix):
    errors = []
    for quality in (20, 98):
        options = ["-o", f"{quality}.{suffix}", "--strength", 0, "--quality", quality]
        assert invoke_cli("image", style_path, *options).returncode == 0
        errors.append(compute_rms(np.array(Image.open(f"{quality}.{suffix}")), np.array(Image.open(style_path))))
    assert errors[1] < errors[0]
    assert suffix != "jpg" or JpegImagePlugin.get_sampling(Image.open("20.jpg")) == 0  # 4:4:4


def test_loss_of_bit_depth_is_reported(identity_stylizer, scene, caplog):
    deep = scene.astype(np.uint16) * 257
    Path("16.png").write_bytes(imagecodecs.png_encode(deep))
    Path("10.avif").write_bytes(imagecodecs.avif_encode(deep >> 6, bitspersample=10))
    tifffile.imwrite("16.tif", deep)
    tifffile.imwrite("32.tif", np.float32(scene / 255), photometric="rgb")
    for name in ("8.png", "8.tif", "8.avif"):
        Image.fromarray(scene).save(name)
    for path in sorted(Path().iterdir()):
        with caplog.at_level(logging.WARNING):
            stylize_image(path, "out.png", identity_stylizer, overwrite=True)
    expected = ["10.avif", "16.png", "16.tif", "32.tif"]
    assert caplog.messages == [f"{name} has over 8 bits per channel, and its output has 8" for name in expected]


@pytest.mark.parametrize(
    ("size", "output_size", "is_video", "expected"),
    [
        ((854, 480), (1920, 1080), True, (1920, 1080)),
        ((1920, 1080), 480, True, (854, 480)),
        ((1920, 1080), 480, False, (853, 480)),
        ((1080, 1920), (1920, 1080), True, (608, 1080)),
        ((500, 500), 101, True, (101, 101)),
    ],
)
def test_output_size(size, output_size, is_video, expected):
    assert compute_output_size(size, output_size, is_video) == expected


@given(st.tuples(*[st.integers(16, 8000)] * 4), st.booleans())
def test_output_fits_in_its_box_and_is_not_distorted(edges, is_video):
    size, box = np.array(edges[:2]), np.array(edges[2:])
    actual, exact = np.array(compute_output_size(edges[:2], edges[2:], is_video)), size * (box / size).min()
    assert (actual <= box).all() and (actual == box).any() and (np.abs(actual - exact) <= 2 + 0.011 * exact).all()


def test_enlarged_image_has_a_texture_layer_of_its_own_size(scene):
    Image.fromarray(np.dstack([scene, np.full(scene.shape[:2], 200, np.uint8)])[:96, :160]).save("in.png")
    stylize_image("in.png", "small.png", "udnie")
    stylize_image("in.png", "large.png", "udnie", output_size=384)
    large, upscaled = np.array(Image.open("large.png")), np.array(Image.open("small.png").resize((640, 384)))
    assert large.shape == (384, 640, 4) and set(large[..., 3].flat) == {200}
    assert np.abs(np.diff(large.astype(int), 2, 1)).mean() > 2 * np.abs(np.diff(upscaled.astype(int), 2, 1)).mean()


def test_resized_video_keeps_its_times_and_sound(fake_model):
    source = create_clip(Path("in.mp4"), has_audio=True)
    assert invoke_cli("video", source, "-o", "out.mp4", "--output-size", "300x128", "--compare").returncode == 0
    assert read_images("out.mp4").shape == (10, 128, 2 * 192, 3) and list_streams("out.mp4", "audio")
    assert list(read_timestamps("out.mp4")) == list(read_timestamps(source))


@pytest.mark.parametrize("command", ["image", "video"])
def test_invalid_output_size_prints_one_line_and_writes_nothing(fake_model, style_path, command):
    for value, message in [("4k", "short edge"), ("1x2x3", "short edge"), ("0", "from 16"), ("60000", "limit")]:
        assert_rejected(invoke_cli(command, style_path, "--output-size", value), message)
    assert list(Path().absolute().iterdir()) == [style_path]
