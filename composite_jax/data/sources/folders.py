"""A folder of shape files, labelled by sub-folders, by a label sheet, or point by point."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from composite_jax.data.files import read_rows, shape_stem
from composite_jax.data.shape import Shape
from composite_jax.data.sources.class_checks import check_class_folders, check_classes, compare_with_folders
from composite_jax.data.sources.companions import sort_out
from composite_jax.data.sources.label_sheet import USING_PREDICTIONS
from composite_jax.data.sources.listing import WORKBOOK_SUFFIXES, Listing, list_folder, unknown_files
from composite_jax.data.sources.notes import not_used, printable
from composite_jax.data.sources.placement import Place, is_format_folder, place_files, without_formats
from composite_jax.data.sources.segment_labels import read_labelled
from composite_jax.data.sources.source import CLASSIFICATION, SEGMENTATION, Entry, Source, Wanted
from composite_jax.data.sources.split_names import TEST, TRAIN, VALIDATION, split_of
from composite_jax.data.sources.task_choice import choose_label_rule
from composite_jax.data.sources.top_folder import Top, find_top, top_of_sheet
from composite_jax.errors import InputError

_CLASS_OF_SEGMENTED = "shape"


def read_folder(path: Path, wanted: Wanted) -> Source:
    """Reads the layouts in docs/your-data.md. `path` is the folder, or a label sheet at its top."""
    root = path.parent if path.is_file() else path
    listing = list_folder(root)
    notes = list(listing.notes)
    top, label_files = _find_shapes(path, root, listing, notes)
    places = place_files(top, unknown_files(listing.others), notes)
    if not places:
        raise _refusal(f"None of the shapes in {root} has a label.", notes)
    groups = _groups(places)
    labels = list({groups[file]: place.label for file, place in places.items()}.values())
    sheet = next((sheet.path for sheet in top.sheets if sheet.has_labels), None)

    # Where each shape has a folder of its own, segment labels leave no doubt that the folders are not classes.
    several_classes, folder_for_each = len(set(labels)) > 1, not sheet and len(set(labels)) == len(labels) > 2
    rule = choose_label_rule(list(places), label_files, several_classes and not folder_for_each, wanted, notes)
    if not rule and wanted.task == SEGMENTATION:
        raise _refusal(f"Found no segment labels in {root}. Add a column named label, or NAME.seg files.", notes)

    if rule and (folder_for_each or not any(labels)):
        places = _in_one_class(places, _CLASS_OF_SEGMENTED)
    elif not sheet:
        places = places if any(labels) else _in_one_class(places, _folder_name(top))
        check_class_folders(root, places, listing.others, notes)
        check_classes(labels, root, wanted, from_sheet=False)
    else:
        check_classes(labels, sheet, wanted, from_sheet=True)
        if path.is_dir():
            compare_with_folders(sheet, top.folder, places, notes)
    if not (rule or several_classes or wanted.task == CLASSIFICATION):
        raise _refusal(
            f"Found no labels in {root}, or only one class. Use a sub-folder per class, a labels.csv at the top, "
            "or a label for each point.",
            notes,
        )

    def load(file: Path) -> Shape:
        return read_labelled(file, label_files.get(file), rule) if rule else read_rows(file)

    return _source(places, groups, load, SEGMENTATION if rule else CLASSIFICATION, notes)


def _find_shapes(path: Path, root: Path, listing: Listing, notes: list[str]) -> tuple[Top, dict[Path, Path]]:
    """Returns the sheets and the files that are really shapes, and the file of segment labels of each that has one."""
    workbooks = [file for file in listing.others if file.suffix.lower() in WORKBOOK_SUFFIXES]
    notes += not_used("a workbook; to use it as a label sheet, save it as CSV in UTF-8", workbooks, root)
    top = top_of_sheet(path, listing.shapes) if path.is_file() else find_top(root, listing.shapes, notes)
    files, label_files, companions = sort_out(top.files, listing.others)
    notes += not_used("values that go with another file, not a shape", companions, root)
    if not files:
        raise _refusal(f"{root} holds no shape files and no pack.", notes)
    if len(files) < len(top.files) and not top.sheets:
        return find_top(top.folder, files, notes), label_files  # Without its companions, one branch may be left.
    return top._replace(files=files), label_files


def _source(
    places: Mapping[Path, Place], groups: Mapping[Path, str], load: Callable[[Path], Shape], task: str, notes: list[str]
) -> Source:
    classes = sorted({place.label for place in places.values()})
    numbers = {name: number for number, name in enumerate(classes)}
    entries: dict[str, list[Entry]] = {TRAIN: [], VALIDATION: [], TEST: []}
    for file, (label, split) in places.items():
        entries[split or TRAIN].append(Entry(str(file), numbers[label], functools.partial(load, file), groups[file]))
    return Source(classes, entries[TRAIN], entries[TEST], task=task, validation=entries[VALIDATION], notes=notes)


def _refusal(message: str, notes: Sequence[str]) -> InputError:
    """Returns an error that includes the notes, since a file that was not used is often the cause."""
    if any(note.startswith("Not used (predictions") for note in notes):
        notes = [*notes, USING_PREDICTIONS]
    return InputError(" ".join([printable(message), *notes]))


def _groups(places: Mapping[Path, Place]) -> dict[Path, str]:
    """Returns a group for each file, which the files of one part in several formats share."""
    namesakes = collections.defaultdict(list)
    for file, place in places.items():
        namesakes[place, shape_stem(file)].append(file)
    groups = {}
    for (_, stem), files in namesakes.items():
        # If a format occurs twice, the name is a general one such as "model", and the folders tell the parts apart.
        one_part = len({file.name.lower() for file in files}) == len(files)
        first_of_part: dict[tuple[str, ...], Path] = {}
        for file in files:
            first = first_of_part.setdefault(() if one_part else without_formats(file), file)
            groups[file] = str(first.parent / stem)
    return groups


def _in_one_class(places: Mapping[Path, Place], name: str) -> dict[Path, Place]:
    return {file: place._replace(label=name) for file, place in places.items()}


def _folder_name(top: Top) -> str:
    """Returns the name of the nearest folder around all the files that is neither a split nor a format."""
    outwards = reversed(top.folder.absolute().parts)
    return next(name for name in outwards if not split_of(name) and not is_format_folder(name, top.files[0]))
