"""What `--key` picks from a file: the tensors under a prefix, or one of several graphs."""

from collections.abc import Collection
from dataclasses import replace

from netloupe.engine import Model
from netloupe.io.errors import about, listed
from netloupe.io.loading.keys import NoSuchKey, is_under, keys_in, split_key, under_key
from netloupe.io.loading.origin import SourceFile, origin_of


def tensors_under(key: str, source: SourceFile, wanted: Collection[str] = ()) -> SourceFile:
    """The file as its tensors under the key, and any others that a model asks for by their whole names."""
    contents = source.contents.as_stored()
    with about(source.path):
        keyed = under_key(contents.tensors, key)
    names = {stored if stored in wanted and name not in wanted else name: stored for name, stored in keyed.items()}
    taken = set(names.values())
    outsiders = [name for name in wanted if name in contents.tensors and name not in names and name not in taken]
    contents = contents.picked(names | {name: name for name in outsiders})
    notes = [f"Bound by their whole names, though not under the key '{key}': {listed(outsiders)}."] if outsiders else []
    if contents.left_out:
        notes.append(f"Left out, as they are not under the key '{key}': {listed(list(contents.left_out), 3)}.")
    unlisted = tuple(name for name in contents.unlisted if is_under(name, key))
    return replace(source, contents=replace(contents, notes=(*contents.notes, *notes), key=key, unlisted=unlisted))


def model_under(key: str, source: SourceFile) -> SourceFile:
    """For a file that is opened without other weights."""
    if source.contents.graph is None:
        return tensors_under(key, source)
    if graphs := source.contents.graphs:
        if key not in graphs:
            raise NoSuchKey(f"it has no signature '{key}'. It has {listed(list(graphs), 12)}", source.path)
        return replace(source, contents=replace(source.contents, graph=graphs[key]))
    if key not in {split_key(name)[0] for name in source.contents.as_stored().tensors}:
        raise NoSuchKey(f"it has no weights under the key '{key}'. Leave the key out, or give weights", source.path)
    return source


def keys_on_offer(model: Model) -> list[str]:
    """The keys that the model's file of weights, or the bare checkpoint, could be opened with; or its signatures."""
    if not (origin := origin_of(model)):
        return []
    if model.graph and not origin.weights:
        return list(graphs) if len(graphs := origin.model.contents.graphs) > 1 else []
    return keys_in((origin.weights or origin.model).contents.as_stored().tensors)
