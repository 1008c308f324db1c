"""The public-domain works behind the built-in styles."""

from collections.abc import Iterable
from typing import NamedTuple

DEFAULT_STYLE = "boccioni-cyclist"


class Work(NamedTuple):
    title: str
    artist: str
    year: str


WORKS = {
    "starry-night": Work("The Starry Night", "Vincent van Gogh", "1889"),
    "great-wave": Work("The Great Wave off Kanagawa", "Katsushika Hokusai", "c. 1831"),
    "the-scream": Work("The Scream", "Edvard Munch", "1893"),
    "composition-vii": Work("Composition VII", "Wassily Kandinsky", "1913"),
    "water-lily-pond": Work("The Water-Lily Pond", "Claude Monet", "1899"),
    "the-kiss": Work("The Kiss", "Gustav Klimt", "1908"),
    "mondrian-tableau": Work("Tableau No. 2 / Composition No. VII", "Piet Mondrian", "1913"),
    "signac-calanque": Work("La Calanque", "Paul Signac", "1906"),
    "turner-shipwreck": Work("The Shipwreck of the Minotaur", "J. M. W. Turner", "c. 1810"),
    "little-blue-horse": Work("Little Blue Horse", "Franz Marc", "1912"),
    "delaunay-portrait": Work("Portrait of Jean Metzinger", "Robert Delaunay", "1906"),
    "boccioni-cyclist": Work("Dynamism of a Cyclist", "Umberto Boccioni", "1913"),
    "udnie": Work("Udnie", "Francis Picabia", "1913"),
    "piranesi-etching": Work("Prison, from the Carceri", "Giovanni Battista Piranesi", "18th century"),
    "wood-engraving": Work("Rob Roy in the Crypt of Glasgow Cathedral", "Dalziel Brothers", "19th century"),
    "derain-collioure": Work("Collioure, the Village and the Sea", "André Derain", "1905"),
    "mucha-reverie": Work("Rêverie", "Alphonse Mucha", "1897"),
    "tiffany-window": Work("View of Oyster Bay", "Louis Comfort Tiffany", "1908"),
    "roman-mosaic": Work("Duck mosaic, Palazzo Massimo", "Unknown", "Roman"),
    "van-gogh-reed-pen": Work("Street in Saintes-Maries", "Vincent van Gogh", "1888"),
    "van-gogh-self-portrait": Work("Self-Portrait with Straw Hat", "Vincent van Gogh", "1887"),
    "van-gogh-wheat-field": Work("Wheat Field with Cypresses", "Vincent van Gogh", "1889"),
    "gris-checkerboard": Work("Glass and Checkerboard", "Juan Gris", "c. 1917"),
    "klee-hammamet": Work("Hammamet with Its Mosque", "Paul Klee", "1914"),
}


def sort_style_names(names: Iterable[str]) -> list[str]:
    """Return the catalog's names in its order, then any others."""
    present = set(names)
    return [name for name in WORKS if name in present] + sorted(present - set(WORKS))
