"""The names that people give to their training, validation and test shapes."""

import re

TRAIN, VALIDATION, TEST = "train", "validation", "test"

_SPLITS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "devel", "development"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
# Words that say nothing about what the shapes are, unlike the "tube" of "test_tube".
_FILLER = (
    "data|(?:set|subset|split|file|list|name|id|label|annotation)s?|"
    "meshes|(?:sample|example|shape|model|scan|point|cloud|part)s"
)
_SPLIT_NAME = re.compile(rf"\d{{0,2}}(?:{_FILLER})*({'|'.join(_SPLITS)})(?:{_FILLER})*")
_VAGUE = "|".join((*_SPLITS, "tests", "eval", "evaluation", "holdout", "heldout", "unseen"))
_VAGUE_NAME = re.compile(rf"(?:{_FILLER})*(?:{_VAGUE})+(?:{_FILLER})*\d*")


def split_of(name: str) -> str:
    """Returns the split that a folder, sheet or cell of this name stands for, or an empty string."""
    match = _SPLIT_NAME.fullmatch(_squeezed(name))
    return _SPLITS[match[1]] if match else ""


def is_vague(name: str) -> bool:
    """Returns whether the name stands for some split without saying which, as `eval` and `trainval` do."""
    return not split_of(name) and bool(_VAGUE_NAME.fullmatch(_squeezed(name)))


def without_split_words(name: str) -> str | None:
    """Returns what is left of a name such as `bolts_test` or `myTrain`, or None if no word of it suggests a split."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    rest = [word for word in words if not _VAGUE_NAME.fullmatch(word)]
    return " ".join(rest) if rest != words else None


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
