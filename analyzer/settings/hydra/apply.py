"""Applies overrides to a config, left to right, with Hydra's checks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from analyzer.findings import Failure, Finding, Location
from analyzer.settings.documents import entries, flatten
from analyzer.settings.hydra import faults, trees
from analyzer.settings.hydra.overrides import ADD, DELETE, FORCE, Override
from analyzer.settings.hydra.store import ConfigSettings, Unresolved, is_interpolation
from analyzer.values import Value, plain


def apply_overrides(settings: ConfigSettings, overrides: Iterable[Override]) -> list[Failure]:
    """Returns Hydra's refusals. A refused override is still applied, so that the plan is the one that was meant."""
    failures = []
    for override in overrides:
        if override.is_for_hydra:
            continue
        if failure := _check(settings, override):
            failures.append(failure)
        if override.package is None and override.key:
            assign(settings, override.key, None if override.prefix == DELETE else override.value)
    return failures


def assign(settings: ConfigSettings, key: str, value: Value | None) -> None:
    """Sets a key, merges a mapping into it or, for None, deletes it."""
    path = key.split(".")
    old = trees.select(settings.tree, key)
    is_mapping = value is not None and isinstance(value.data, dict)
    if old is not None and entries(old) and not is_mapping:
        for inner in flatten(old, f"{key}."):
            settings.given.pop(inner, None)
    if value is not None or old is not None:
        settings.tree = trees.assigned(
            settings.tree, path, trees.merged(old, value) if value is not None and is_mapping else value
        )
    for length in range(1, len(path)):
        parent = ".".join(path[:length])
        if settings.given.pop(parent, None) is not None or path[length].isdecimal():
            holder = trees.select(settings.tree, parent)
            if holder is not None and isinstance(holder.data, list):
                settings.put(parent, holder)
                return
    if value is None:
        settings.put(key, Value(None))
    elif is_mapping:
        settings.given.pop(key, None)
        settings.put_all({inner: item for inner, item in flatten(value, f"{key}.").items() if item.data != {}})
    else:
        settings.put(key, value)


def _check(settings: ConfigSettings, override: Override) -> Failure | None:
    key, value = override.key, override.value
    is_certain = not settings.is_open(key)
    if override.package is not None:
        message = f"`@` chooses from a group of configs, and `{key}` is none"
        return faults.refused(override, message, [], "looks like a config group override") if is_certain else None
    if override.prefix == DELETE or value is None:
        return _check_deletion(settings, override) if is_certain else None
    old = trees.select(settings.tree, key)
    if old is not None and {type(old.data), type(value.data)} == {dict, list}:
        message = f"Hydra cannot merge a list and a mapping in `{key}`"
        return faults.refused(override, message, [], "Error merging override")
    if override.prefix == ADD and value.known and isinstance(value.data, dict | list):
        return None
    if override.prefix == ADD and not is_certain and old is not None and isinstance(old.data, dict):
        # It may choose from a group that is not at hand.
        return None
    if override.prefix == ADD and old is not None and _current(settings, key) is not None:
        failure = faults.already_there(override)
        return failure._replace(finding=failure.finding.extended(Location(span, "set here") for span in old.spans[:1]))
    if not override.prefix and (lacking := _lacking(settings, key, value)) is not None:
        return faults.no_such_key(override, lacking, flatten(settings.tree))
    return None


def _current(settings: ConfigSettings, key: str) -> Value | None:
    """The setting, if it certainly has a value other than null."""
    written = trees.select(settings.tree, key)
    value = settings.get(key) if written is not None and is_interpolation(written) else written
    return None if value is None or value.data in (None, trees.MANDATORY) else value


def _lacking(settings: ConfigSettings, key: str, value: Value) -> str | None:
    """The key that the config surely lacks: this one, or one inside the mapping that it is set to."""
    old = trees.select(settings.tree, key)
    if old is None:
        parents = (trees.select(settings.tree, parent) for parent in trees.ancestors(key))
        return None if settings.is_open(key) or any(part is not None and not part.known for part in parents) else key
    inner = entries(value) if isinstance(old.data, dict) else {}
    return next(filter(None, (_lacking(settings, f"{key}.{name}", item) for name, item in inner.items())), None)


def _check_deletion(settings: ConfigSettings, override: Override) -> Failure | None:
    key, expected, sign = override.key, override.value, "Could not delete from config"
    if (current := _current(settings, key)) is None:
        if (
            trees.select(settings.tree, key) is not None
            and not settings.get(key).known
            and not settings.is_mandatory(key)
        ):
            return None
        return faults.refused(override, f"the config has no value at `{key}` to delete", ["remove the override"], sign)
    # The YAML reader leaves `1e-6` a text, where OmegaConf makes it a number.
    if (
        expected is None
        or expected.data is None
        or plain(expected) == plain(current)
        or isinstance(expected.data, float)
    ):
        return None
    message = f"`{key}` is {current}, so Hydra refuses to delete it as {expected}"
    return faults.refused(override, message, [f"write `~{key}` alone"], sign)


def misspelt_additions(tree: Value, overrides: Sequence[Override]) -> Iterator[Finding]:
    """`tree` is the config before any override."""
    added = [one for one in overrides if one.prefix in (ADD, FORCE) and trees.select(tree, one.key) is None]
    keys = flatten(tree) if added else {}
    for override in added:
        yield from faults.misspelt_addition(override, keys.keys())


def check_interpolations(settings: ConfigSettings) -> list[Failure]:
    """Finds circular references anywhere, and dangling ones in the overrides. They fail when they are read."""
    failures: dict[str, Failure] = {}
    for key, value in (settings.given | flatten(settings.tree)).items():
        if not is_interpolation(value) and not isinstance(value.data, list):
            continue
        try:
            settings.resolve(key)
        except Unresolved as error:
            if error.circular and not any(failure.signatures == _CIRCLE_SIGNATURES for failure in failures.values()):
                message = f"`{key}` is `{value}`, which leads back to `{error.key}` without end"
                failures[key] = faults.unresolved(key, value, message, "give one of them a value", *_CIRCLE_SIGNATURES)
            elif not error.circular and key in settings:
                failures.setdefault(error.key, _dangling(key, value, error.key))
    return list(failures.values())


_CIRCLE_SIGNATURES = ("Recursive interpolation", "RecursionError", "Interpolation resolves to a parent")


def _dangling(key: str, value: Value, target: str) -> Failure:
    message = f"`{key}` refers to `${{{target}}}`, and the config has no such setting"
    help = "correct the name" if "." in target else "for a shell variable, use double quotes so that bash expands it"
    return faults.unresolved(key, value, message, help, f"Interpolation key '{target}' not found")
