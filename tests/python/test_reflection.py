"""Classes, modules and settings that a program reaches by name. Python itself gives the expected values."""

import json
import subprocess
import sys
import textwrap

import pytest

FILES = {
    "sizes/__init__.py": "",
    "sizes/small.py": "size = 12\n",
    "other/small.py": "size = 11\n",
    "c.json": '{ // a comment\n"size": 12}\n',
    "lazy/__init__.py": """
        import sys, types, typing
        if typing.TYPE_CHECKING:
            from .inner import size
        else:
            sys.modules[__name__] = types.SimpleNamespace(size=__import__("lazy.inner", fromlist=[""]).size)
        """,
    "lazy/inner.py": "size = 13\n",
    "zoo/__init__.py": """
        import importlib, os
        names = [name[:-3] for name in os.listdir(os.path.dirname(__file__)) if name.endswith("_net.py")]
        modules = [importlib.import_module("zoo." + name) for name in names]
        """,
    "zoo/a_net.py": "class A:\n    size = 14\n",
    "zoo/b_net.py": "class B:\n    size = 15\n",
    "plugins/__init__.py": """
        import importlib, pkgutil
        for found in pkgutil.iter_modules(__path__):
            importlib.import_module("plugins." + found.name)
        """,
    "plugins/table.py": """
        TABLE = {}
        def register(cls):
            assert cls.__name__ not in TABLE
            TABLE[cls.__name__] = cls
        """,
    "plugins/wide.py": "from .table import register\n@register\nclass Wide:\n    size = 16\n",
}
PROGRAMS = [
    "class A:\n    def __new__(cls): return super().__new__(cls)\n    def __init__(self): self.n = 3\nsize = A().n",
    "class A:\n    def get(self): return self.n\na = A.__new__(A)\na.n = 3\nsize = a.get()",
    "class A:\n    def __init_subclass__(cls, n): A.n = n\nclass B(A, n=3): pass\nsize = A.n",
    "class A: pass\nclass B(A): n = 3\nsize = A.__subclasses__()[0].n",
    "class A:\n    def put(self): self.n = 3\nclass B(*[A]): n = 1\nb = B()\nb.put()\nsize = b.n",
    "class D(dict):\n    def __missing__(self, key): return 3\nsize = D()['n']",
    "class A: n: int = 3\nsize = getattr(A, list(A.__annotations__)[0]) + len([n for n in dir(A) if n[0] != '_'])",
    "import functools\n@functools.lru_cache()\ndef get(): return {'n': 1}\nget()['n'] = 3\nsize = get()['n']",
    "import functools\nclass A:\n    @functools.cached_property\n    def d(self): return {'n': 1}\n"
    "a = A()\na.d['n'] = 3\nsize = a.d['n']",
    "import functools\nsize = functools.reduce(dict.get, 'a.b'.split('.'), {'a': {'b': 3}})",
    "import inspect\ndef f(a, b=3, *, c): pass\nsize = inspect.signature(f).parameters['b'].default",
    "import inspect\nclass A:\n    def __init__(self, a, b): pass\nsize = len(inspect.signature(A).parameters)",
    "size = 3 if type(1.5) == dict or type([]) is not list else 4",
    "import re\nsize = int(re.match(r'bs(\\d+)', 'bs24').group(1)) + len(re.compile('[,;]').split('a,b;c'))",
    "import json\nsize = json.loads(''.join(line.split('//')[0] for line in open('c.json')))['size']",
    "import importlib.util as u\nspec = u.spec_from_file_location('s', 'sizes/small.py')\n"
    "module = u.module_from_spec(spec)\nspec.loader.exec_module(module)\nsize = module.size",
    "import runpy\nsize = runpy.run_path('sizes/small.py')['size']",
    "size = __import__('sizes.small', fromlist=['']).size",
    "exec('from sizes.small import size')",
    "import sys\nn = 3\nsize = getattr(sys.modules[__name__], 'n')",
    "import sys\nsys.path.insert(0, 'sizes')\nsys.path.insert(1, 'other')\nfrom small import size",
    "from lazy import size",
    "import zoo\nsize = [module.B for module in zoo.modules if hasattr(module, 'B')][0].size",
    "from plugins.table import TABLE\nsize = TABLE['Wide'].size",
]
LOOP = """
import torch
optimizer = torch.optim.SGD(torch.load("model.pt"))
for x in torch.utils.data.DataLoader(torch.load("data.pt"), size):
    x.backward()
    optimizer.step()
"""


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_batch_size_is_what_python_gives(analyze, tmp_path, program):
    files = {name: textwrap.dedent(text) for name, text in FILES.items()}
    report = analyze("python train.py\n", files={**files, "train.py": program + LOOP})
    real = subprocess.run([sys.executable, "-B", "-c", f"{program}\nprint(size)"], cwd=tmp_path, capture_output=True)
    assert report.plan("samples_per_step") == json.loads(real.stdout)


def test_yacs_reads_a_tuple_from_its_text(analyze):
    program = """
import sys
from yacs.config import CfgNode
cfg = CfgNode({"STEPS": (1, 2)})
cfg.merge_from_list(sys.argv[1:])
assert list(cfg.STEPS) == sorted(cfg.STEPS)
size = cfg.STEPS[1]
"""
    report = analyze("python train.py STEPS '(4, 6)'\n", files={"train.py": program + LOOP})
    assert (report.plan("samples_per_step"), report.rules("error")) == (6, [])


def test_dacite_leaves_no_dict_in_a_field_that_is_a_union_of_classes(analyze):
    program = """
import dacite, dataclasses, json, sys, typing
@dataclasses.dataclass
class Wide: width: int
@dataclasses.dataclass
class Deep: depth: int
@dataclasses.dataclass
class Config:
    net: typing.Union[Wide, Deep]
    size: int
    def __post_init__(self):
        if isinstance(self.net, dict):
            self.net = Wide(**self.net)
size = dacite.from_dict(Config, json.load(open(sys.argv[1]))).size
"""
    files = {"train.py": program + LOOP, "c.json": '{"net": {"depth": 2}, "size": 5}'}
    report = analyze("python train.py c.json\n", files=files)
    assert report.plan("samples_per_step") == 5
    assert "own-check-fails" not in report.rules()
