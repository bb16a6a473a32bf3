"""The items of the dictionary that MONAI passes from step to step, and which steps concern which."""

import re
from collections.abc import Iterator
from typing import Any

from netloupe.io.formats.monai_bundle.config import Unresolved
from netloupe.io.formats.monai_bundle.transforms import keys_of, per_axis

FOR_DICTIONARIES = re.compile(r"(monai\.[\w.]+\.)?(\w+)(d|D|Dict)")


class Items:
    """The data has what its steps load or make. As in MONAI, a step that asks for anything else is refused."""

    def __init__(self, file: str, unsupported: list[str]) -> None:
        self._file, self._unsupported, self._held = file, unsupported, list[Any]()

    def on_image(self, entries: list[Any]) -> Iterator[tuple[Any, Any]]:
        loaders = [entry for entry in entries if _kind(entry) == "LoadImage"]
        names = _names(loaders) or _names(entries)
        key = "image" if "image" in names or not names else names[0]
        self._held += [key, *_names(loaders)]
        with_metadata = [each for each in loaders if not each.get("image_only", True)]
        self._held += [f"{name}_meta_dict" for name in _names(with_metadata)]
        return self._on(entries, key)

    def on_prediction(self, entries: list[Any]) -> Iterator[tuple[Any, Any]]:
        """MONAI's evaluators add `label` and `pred`. A bundle's own may call the prediction otherwise."""
        self._held.append("label")
        needed = _names([entry for entry in entries if not _may_miss(entry)])
        key = "pred" if "pred" in _names(entries) else next((each for each in needed if each not in self._held), "pred")
        self._held.append(key)
        if _names(entries) and key not in _names(entries) and not any(map(_is_expression, _keys(entries))):
            self._refuse(f"postprocessing in {self._file} that never names the prediction, {key}")
        return self._on(entries, key)

    def _refuse(self, what: str) -> None:
        """After a step that is not understood, nothing is known of the items."""
        if not self._unsupported:
            self._unsupported.append(what)

    def _on(self, entries: list[Any], key: str) -> Iterator[tuple[Any, Any]]:
        """Those that concern this item, and not only a label beside it."""
        for entry in entries:
            keys = keys_of(entry)
            if not keys and _kind(entry):
                self._refuse(f"{entry['_target_']:.80} without keys in {self._file}")
            for each in () if _may_miss(entry) else keys:
                if each not in self._held and not _is_expression(each):
                    step, held = entry.get("_target_"), ", ".join(dict.fromkeys(map(str, self._held)))
                    self._refuse(f"the key {each!s:.80} of {step!s:.80} in {self._file} (the data has {held:.200})")
            # What makes new items out of others may change this one.
            made = [entry[name] for name in ("name", "names") if isinstance(entry, dict) and name in entry]
            self._held += [name for each in made for name in per_axis(each, 1)]
            if key in keys or not keys or made or any(isinstance(each, Unresolved) for each in keys):
                yield entry, key


def _kind(entry: Any) -> str | None:
    """Of one of MONAI's own transforms for dictionaries."""
    found = isinstance(entry, dict) and FOR_DICTIONARIES.fullmatch(str(entry.get("_target_")))
    return found[2] if found else None


def _keys(entries: list[Any]) -> list[Any]:
    return [key for entry in entries for key in keys_of(entry)]


def _names(entries: list[Any]) -> list[str]:
    return [key for key in _keys(entries) if isinstance(key, str)]


def _may_miss(entry: Any) -> bool:
    allows = isinstance(entry, dict) and entry.get("allow_missing_keys")
    return _kind(entry) == "DeleteItems" or (bool(allows) and not isinstance(allows, Unresolved))


def _is_expression(key: Any) -> bool:
    return isinstance(key, Unresolved) and key.text.startswith("$")
