"""Seeded, generated overrides, interpolations and config trees, read by hydra-core and by us."""

import warnings

import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from analyzer.settings.documents import flatten, read_yaml
from analyzer.settings.hydra import interpolation
from analyzer.settings.hydra.dotlist import read_dot_list
from analyzer.settings.hydra.overrides import UnknownFunction, parse_fully, parse_override, parse_simple
from analyzer.settings.hydra.syntax import Unparsable
from analyzer.source import Source
from analyzer.values import plain

SCALARS = ["5", "+5", "1_000", "1e-6", "1e3", "1.", ".5", "010", "TRUE", "false", "null", "None", "yes", "8*4", "x"]
TEXTS = ["a b", "/x/y.z", "'8'", '"a,b"', "''", r"'it\'s'", r"a\,b", r"a\ ", "${a.b}", "x${a}y", "s3://b", "a: ", "\\"]
NOISE = [*"=,[]{}()'\"\\ :~#;$@+.é\r", "${", "\\\\"]
KEYS = ["a", "a.b", "a.0", "a-b.c_d", "g/h", "g@p.q", "g@", "$a", "0.a"]
FUNCTIONS = ["int(3.7)", "float(2)", "str(true)", "bool(0)", "int([1.5,'2'])", "range(1,7,2)", "choice(4,5)", "f(x)"]


def element(rng, depth=0):
    kind = rng.random()
    items = range(rng.randrange(3))
    if kind < 0.15 and depth < 2:
        return "[" + rng.choice([",", ", ", " ,"]).join(element(rng, depth + 1) for _ in items) + "]"
    if kind < 0.25 and depth < 2:
        return "{" + ",".join(f"{'pq'[index]}:{element(rng, depth + 1)}" for index in items) + "}"
    return rng.choice(SCALARS + TEXTS)


def override_text(rng):
    head = rng.choice(["", "", "+", "++", "~"]) + rng.choice(KEYS)
    if rng.random() < 0.1:
        return f"{head.lstrip('+~')}={rng.choice(FUNCTIONS)}"
    text = f"{head}={element(rng)}"
    for _ in range(rng.choice([0, 0, 1, 2])):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice([*NOISE, ""]) + text[place + rng.randrange(2) :]
    return text


def with_text_keys(data):
    if isinstance(data, dict):
        return {str(key): with_text_keys(item) for key, item in data.items()}
    return [with_text_keys(item) for item in data] if isinstance(data, list) else data


def hydra_reading(parser, text):
    try:
        (parsed,) = parser.parse_overrides([text])
    except HydraException:
        return None
    if parsed.is_sweep_override():
        values = list(parsed.sweep_string_iterator())
        return parsed.key_or_group, parsed.package, f"{len(values)} runs"
    return parsed.key_or_group, parsed.package, repr(with_text_keys(parsed.value()))


def our_reading(parse, word):
    try:
        parsed = parse(word)
    except (Unparsable, UnknownFunction):
        return None
    value = None if parsed.value is None else plain(parsed.value)
    return parsed.key, parsed.package, f"{parsed.sweep.size} runs" if parsed.sweep else repr(value)


def test_overrides_parse_as_in_hydra(seeded, words):
    parser = OverridesParser.create()
    for word in words(*(override_text(rng) for rng in seeded for _ in range(10))):
        assert our_reading(parse_override, word) == hydra_reading(parser, word.text), word.text


def test_the_pattern_for_simple_overrides_agrees_with_the_grammar(seeded, words):
    simple = [word for word in words(*(override_text(rng) for rng in seeded for _ in range(30))) if parse_simple(word)]
    assert simple
    for word in simple:
        assert our_reading(parse_simple, word) == our_reading(parse_fully, word), word.text
        assert parse_simple(word).prefix == parse_fully(word).prefix


def interpolated(rng, depth=0):
    key = rng.choice(["a", "b", "c", "d.e", "d.f", ".e", ".a", "..a", "l[1]", "l.0", "nowhere", "d.${name}", "link.e"])
    inner = interpolated(rng, depth + 1) if depth < 2 and rng.random() < 0.3 else rng.choice(SCALARS)
    argument = rng.choice([inner, inner, f"'{inner} x'", f" {inner} ", r"a\,b"])
    forms = [f"${{{key}}}"] * 3 + [f"${{oc.select:{key.replace('[1]', '.1')},{argument}}}", f"${{ {key} }}"]
    text = rng.choice([*forms, f"${{oc.env:ANALYZE_NEVER_SET,{argument}}}"])
    return text if depth else rng.choice(["{}", "{}", "x/{}", "{}-{}", "\\{}", "\\\\{}$"]).format(text, text)


def test_interpolations_resolve_as_in_omegaconf(seeded):
    for rng in seeded:
        a, b, c, e, f = (rng.choice([interpolated(rng), interpolated(rng), 3, None, "x"]) for _ in range(5))
        data = {"a": a, "b": b, "c": c, "d": {"e": e, "f": f}, "l": [7, 8], "name": "f", "link": "${d}"}
        config = OmegaConf.create(data)
        settings = read_dot_list([], read_yaml(Source("c.yaml", yaml.dump(data))), {})
        for key in ("a", "b", "c", "d.e", "d.f"):
            try:
                expected = OmegaConf.select(config, key, throw_on_resolution_failure=True)
            except (OmegaConfBaseException, RecursionError):
                assert not settings.get(key).known, (key, data)
            else:
                assert (settings.get(key).known, settings.get(key).data) == (True, expected), (key, data)


def test_the_pattern_for_simple_interpolations_agrees_with_the_grammar(seeded):
    simple = [text for rng in seeded for _ in range(10) if interpolation.parse_simple(text := interpolated(rng))]
    assert simple
    for text in simple:
        assert repr(interpolation.parse_simple(text)) == repr(interpolation.parse_fully(text))


def body(rng, depth=0):
    choices = [1, 2, "x", None, "???", {}]
    content = {name: rng.choice(choices) for name in rng.sample("abc", rng.randrange(1, 3))}
    if depth < 1 and rng.random() < 0.6:
        content["d"] = body(rng, depth + 1)
    return content | ({"l": [1, 2]} if rng.random() < 0.3 else {})


def config_tree(rng):
    def file(defaults, header=""):
        if defaults and rng.random() < 0.7:
            defaults.insert(rng.randrange(sum("override" not in str(item) for item in defaults) + 1), "_self_")
        return header + yaml.dump(({"defaults": defaults} if defaults else {}) | body(rng))

    def some(*items):
        return [item for item in items if rng.random() < 0.5]

    files = {"base": file([]), "shared": file([])}
    for name in ("g/one", "g/two", "h/one", "h/two", "g/sub/one", "g/sub/two"):
        header = rng.choice(["", "", "", "# @package _global_\n", "# @package p.q\n"])
        inner = some({"sub": "one"}, rng.choice(["/shared", "/shared@_here_"])) if name in ("g/one", "g/two") else []
        files[name] = file(inner, header)
    second = rng.choice([{"h": "one"}, {"h@p": "one"}, {"h": None}, {"optional h": "none"}, {"h": ["one", "two"]}])
    defaults = [*some("base"), {"g": "one"}, *some(rng.choice([second, second, {"h": "${g}"}]))]
    return files | {"main": file([*defaults, *some({"override g": "two"})])}


def command_line(rng):
    keys = ["a", "b", "d.a", "d.c", "g.a", "g.d.b", "p.q.a", "new", "new.x", "d", "l.0"]
    choices = ["g=two", "g=three", "h=two", "+h@r=two", "h@p=two", "g/sub=two", "~g/sub", "+g=two", "++g=two"]
    values = ["7", "null", "y", "{a:5}", "{z:5}", "[3]"]

    def override():
        prefix, key = rng.choice(["", "+", "++", "++", "~"]), rng.choice(keys)
        if key == "l.0":
            return "l.0=9"
        return f"~{key}" if prefix == "~" else f"{prefix}{key}={rng.choice(values)}"

    return [rng.choice(choices) if rng.random() < 0.25 else override() for _ in range(rng.randrange(4))]


def test_config_trees_compose_as_in_hydra(seeded, read, tmp_path):
    for number, rng in enumerate(seeded):
        files, overrides, folder = config_tree(rng), command_line(rng), tmp_path / str(number)
        ours = read(*overrides, files=files, folder=folder)
        with initialize_config_dir(str(folder / "conf"), version_base=None), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                expected = OmegaConf.to_container(compose("main", overrides))
            except HydraException as error:
                assert ours.failures, (number, overrides, str(error))
                continue
        assert not ours.failures, (number, overrides)
        assert plain(ours.settings.tree) == expected, (number, overrides)
        for key, value in flatten(ours.settings.tree).items():
            assert plain(ours.settings.written(key)) == plain(value), (number, overrides, key)


@pytest.mark.parametrize("value", ["5", "1e-6", "'1e-6'", "010", "yes", "None", "", "[a, 2]", "{e: 1}", "x=y", "${a}"])
@pytest.mark.parametrize("key", ["b", "d", "d.e", "new.deep"])
def test_a_dot_list_merges_as_in_omegaconf(words, key, value):
    text = "a: 1\nb: 2\nc: ${b}\nd: {f: 3}\n"
    if key == "d" and value.startswith("["):
        value = "null"
    merged = OmegaConf.merge(OmegaConf.create(text), OmegaConf.from_dotlist([f"{key}={value}"]))
    settings = read_dot_list(words(f"{key}={value}"), read_yaml(Source("c.yaml", text)), {})
    assert plain(settings.tree) == OmegaConf.to_container(merged)
    assert plain(settings.get("c")) == OmegaConf.to_container(merged, resolve=True)["c"]
    assert plain(settings.get(key)) == OmegaConf.to_container(OmegaConf.create([OmegaConf.select(merged, key)]))[0]
