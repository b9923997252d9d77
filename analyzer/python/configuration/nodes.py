"""Dicts whose keys are also attributes: EasyDict, ml_collections, yacs and their kin."""

from __future__ import annotations

import ast
import os
from typing import TYPE_CHECKING

from analyzer.python.configuration.documents import load, plain_yaml, read_beside
from analyzer.python.libraries import Models
from analyzer.python.libraries.collections import fill
from analyzer.python.libraries.reflection import copy_of
from analyzer.python.libraries.system import FileText, read_file
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.merging import Maybe, merge
from analyzer.python.runtime.objects import Call, Native, Thing, scalar, text_of
from analyzer.python.sources import parse_expression
from analyzer.python.terms import NONE, TRUE, as_setting, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()
_MOST_BASES = 10


class Node(Dict):
    also_is: tuple[str, ...] = ("EasyDict", "ConfigDict", "CfgNode", "Munch")

    def blank(self) -> Node:
        return type(self)()

    def attribute(self, m: Machine, name: str) -> Thing:
        if method := getattr(self, f"do_{name}", None):
            return Native(method)
        if name == "__dict__":
            return self
        if hasattr(dict, name) and name not in self.entries:
            return super().attribute(m, name)
        found = self.get(m, name)
        if found is None and name.startswith("_"):
            # The library's own attributes, such as OmegaConf's `_content`.
            return m.unknown()
        if found is None:
            return m.fail("AttributeError", f"Missing key {name}", *([] if self.source is None else [self.source]))
        return found

    def callee(self, m: Machine, name: str) -> Thing:
        """A name that is called and is no key is one of the library's methods, not all of which are modelled."""
        if name in self.entries or hasattr(self, f"do_{name}"):
            return self.attribute(m, name)
        return Dict.attribute(self, m, name)

    def has_attribute(self, m: Machine, name: str) -> Value:
        return TRUE if hasattr(dict, name) or hasattr(self, f"do_{name}") else self.contains(m, constant(name))

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        self.put(m, name, content)

    def put(self, m: Machine, key: object, content: Thing) -> None:
        is_number = isinstance(content, Value) and content.number is not None and bool(content.spans)
        named = as_setting(content, str(key)) if isinstance(content, Value) and is_number else content
        super().put(m, key, self.adopted(m, named))

    def adopted(self, m: Machine, content: Thing) -> Thing:
        """A plain dict inside it becomes a node too."""
        if type(content) is not Dict:
            return content
        m.spend()
        node = self.blank()
        node.source = content.source
        node.update(m, content)
        return node

    def merge_in(self, m: Machine, other: Dict) -> None:
        """Nodes are merged, `???` leaves what is there, and anything else replaces it."""
        m.spend()
        if other.opened_by is not None:
            m.forget([self], other.opened_by)
        self.source = other.source if self.source is None else self.source
        for key, content in Dict.pairs(other, m).items():
            old = self.entries.get(key)
            if isinstance(other.entries[key], Maybe):
                m.store(self.entries, key, Maybe(m.unknown()) if old is None else merge(m.unknown(), content, old))
            elif isinstance(old, Node) and isinstance(content, Dict):
                old.merge_in(m, content)
            elif text_of(content) != "???" or old is None:
                self.put(m, key, copy_of(m, content, {}) if isinstance(content, Dict) else content)
                if old is None and self.opened_by is not None:
                    # The section may have been there, with more keys.
                    open_throughout(m, self.entries.get(key), self.opened_by)

    def assign(self, m: Machine, dotted: str, content: Thing) -> None:
        name, _, rest = dotted.partition(".")
        if not rest:
            self.merge_in(m, Dict({name: content}))
            return
        if name not in self.entries:
            self.put(m, name, self.blank())
            if self.opened_by is not None:
                open_throughout(m, self.entries[name], self.opened_by)
        inner = self.entries[name]
        if isinstance(inner, Node):
            inner.assign(m, rest, content)
        else:
            m.store(self.entries, name, m.unknown())

    def do_to_dict(self, m: Machine, call: Call) -> Thing:
        return copy_of(m, self, {})


def open_throughout(m: Machine, node: object, reason: Value) -> None:
    if isinstance(node, Dict):
        m.spend()
        m.store(node.state, "open", reason)
        for content in list(node.entries.values()):
            open_throughout(m, content, reason)


@MODELS.function("easydict.EasyDict", "munch.Munch", "munch.munchify", "addict.Dict", "box.Box")
@MODELS.function("dotmap.DotMap", "attrdict.AttrDict", "munch.Munch.fromDict")
@MODELS.function("ml_collections.*.ConfigDict")
def _node(m: Machine, call: Call) -> Thing:
    return fill(m, Node(), call)


class YacsNode(Node):
    def _refuse_new(self, m: Machine, dotted: str, written: Value | None) -> None:
        """yacs merges only the keys that the defaults have, unless the program has allowed new ones somewhere."""
        node: object = self
        for name in dotted.split("."):
            if not isinstance(node, Dict) or not node.entries:
                return
            if node.has(m, name) is False and written is not None and not _may_take_new_keys(m):
                m.fail("KeyError", f"Non-existent config key: {dotted}", written.but(key=dotted))
            node = node.entries.get(name)

    def _refuse_new_in(self, m: Machine, other: Dict, prefix: str = "") -> None:
        for name, content in other.pairs(m).items():
            if isinstance(content, Dict):
                self._refuse_new_in(m, content, f"{prefix}{name}.")
            else:
                self._refuse_new(m, f"{prefix}{name}", content if isinstance(content, Value) else None)

    def do_clone(self, m: Machine, call: Call) -> Thing:
        return copy_of(m, self, {})

    def do_freeze(self, m: Machine, call: Call) -> Thing:
        return NONE

    do_defrost = do_set_new_allowed = do_freeze

    def do_dump(self, m: Machine, call: Call) -> Thing:
        return m.unknown()

    def do_merge_from_other_cfg(self, m: Machine, call: Call) -> Thing:
        other = m.as_dict(call.get(0)) or Dict(opened_by=scalar(call.get(0)))
        if other.source is not None:
            self._refuse_new_in(m, other)
        self.merge_in(m, other)
        return NONE

    def do_merge_from_file(self, m: Machine, call: Call) -> Thing:
        return self.do_merge_from_other_cfg(m, Call((load(m, read_file(m, call.value(0)), plain_yaml),)))

    def put(self, m: Machine, key: object, content: Thing) -> None:
        """yacs reads a text as a Python literal where it is one."""
        tree = parse_expression(text_of(content) or "")
        if isinstance(content, Value) and isinstance(tree, ast.Constant) and isinstance(tree.value, int | float):
            content = content.but(data=tree.value)
        elif isinstance(tree, ast.Tuple | ast.List | ast.Dict | ast.UnaryOp) or text_of(content) == "None":
            decode = m.imports.external("ast.literal_eval")
            decoded = [content]
            m.succeeds("Exception", lambda: decoded.append(m.call(decode, Call((decoded[0],)))))
            content = decoded[-1]
        super().put(m, key, content)

    def do_merge_from_list(self, m: Machine, call: Call) -> Thing:
        items = m.elements(call.get(0)) if isinstance(call.get(0), Sequence) else None
        keys = [text_of(one) for one in (items or [])[::2]]
        if items is None or None in keys:
            m.forget([self])
        for key, written, content in zip(keys, (items or [])[::2], (items or [])[1::2], strict=False):
            self._refuse_new(m, key or "", scalar(written))
            self.assign(m, key or "", scalar(content).but(key=key or ""))
        return NONE


def _may_take_new_keys(m: Machine) -> bool:
    texts = (module.scope.code.source.text for module in m.imports.loaded)
    return any(sign in text for text in texts for sign in ("new_allowed", "register_deprecated_key"))


class InheritingNode(YacsNode):
    """That of fvcore and Detectron2, whose files may start from others with `_BASE_`."""

    def do_merge_from_file(self, m: Machine, call: Call) -> Thing:
        self._merge_text(m, read_file(m, call.value(0)), _MOST_BASES)
        return NONE

    def _merge_text(self, m: Machine, text: Value, depth: int) -> None:
        loaded = load(m, text, plain_yaml)
        if isinstance(loaded, Dict) and isinstance(text, FileText) and (named := loaded.get(m, "_BASE_")) is not None:
            loaded.remove(m, "_BASE_")
            for base in (m.elements(named) or ()) if isinstance(named, Sequence) else [named]:
                path = os.path.normpath(os.path.join(os.path.dirname(text.source.path), text_of(base) or ""))
                self._merge_text(m, read_beside(m, constant(path)) if depth else m.unknown(), depth - 1)
        self.do_merge_from_other_cfg(m, Call((loaded,)))


MODELS.function("yacs.*.CfgNode")(lambda m, call: fill(m, YacsNode(), Call(call.args[:1])))
MODELS.function("fvcore.*.CfgNode", "detectron2.*.CfgNode")(
    lambda m, call: fill(m, InheritingNode(), Call(call.args[:1]))
)
