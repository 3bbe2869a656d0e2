"""Small pairs of packages, put together at random from the ways in which real ones are written.

A consumer uses something of a provider, inside a few nested contexts. Each piece says whether a
reader can follow it without running it. `P` and `C` stand for the two packages' names.
"""

import random
import re
import textwrap
from typing import NamedTuple

INIT = "P/__init__.py"
THING = "class thing:\n    def __init__(self, *args): pass\n"
OTHER = "other = 1\n"
LAZY = """
import importlib
_TABLE = {TABLE}
def __getattr__(name):
    if name in _TABLE:
        return getattr(importlib.import_module(_TABLE[name], __name__), name)
    raise AttributeError(name)
"""
REPLACED = """
import importlib, os, sys, types, typing
class Lazy(types.ModuleType):
    def __getattr__(self, name):
        if name not in self.table:
            raise AttributeError(name)
        return getattr(importlib.import_module(".impl", self.__name__), name)
if typing.TYPE_CHECKING:
    from .impl import NAME
else:
    lazy = Lazy(__name__)
    lazy.table, lazy.__path__ = ["NAME"], [os.path.dirname(__file__)]
    sys.modules[__name__] = lazy
"""
DEPRECATIONS = """
def make(module, table):
    def getattr_(name):
        if name in table:
            message, value = table[name]
            if value is None:
                raise AttributeError(message)
            return value
        raise AttributeError(name)
    return getattr_
"""
WITH_DEPRECATIONS = """
from .hooks import make
from .impl import thing as _thing
__getattr__ = make(__name__, {"thing": ("it is gone", VALUE)})
"""

# Each is (files, whether a reader can tell if `thing` is there).
PROVIDERS = [
    ({INIT: THING}, True),
    ({INIT: OTHER}, True),
    ({"P.py": OTHER}, True),
    ({INIT: THING + "del thing\n"}, True),
    ({INIT: "from .impl import *", "P/impl.py": THING}, True),
    ({INIT: "from .impl import *", "P/impl.py": THING + OTHER + "__all__ = ['other']"}, True),
    (
        {INIT: "from .impl import *", "P/impl.py": THING + "__all__ = []\n__all__ += ['thing']"},
        True,
    ),
    ({INIT: "import sys\nif sys.version_info < (3,):\n    thing = type\n"}, True),
    ({INIT: "import typing\nif typing.TYPE_CHECKING:\n    thing = type\n"}, True),
    ({INIT: "try:\n    from absent_P import thing\nexcept ImportError:\n    pass\n"}, True),
    ({INIT: "try:\n    import absent_P\nexcept ImportError:\n    thing = type\n"}, True),
    ({INIT: LAZY.replace("TABLE}", "'thing': '.impl'}"), "P/impl.py": THING}, True),
    ({INIT: LAZY.replace("TABLE}", "'other': '.impl'}"), "P/impl.py": THING + OTHER}, True),
    ({INIT: LAZY.replace("TABLE}", "'thing': '.impl'}"), "P/impl.py": "import absent_P"}, True),
    ({INIT: REPLACED.replace("NAME", "thing"), "P/impl.py": THING}, True),
    ({INIT: REPLACED.replace("NAME", "other"), "P/impl.py": OTHER}, True),
    *(
        (
            {
                INIT: WITH_DEPRECATIONS.replace("VALUE", value),
                "P/hooks.py": DEPRECATIONS,
                "P/impl.py": THING,
            },
            True,
        )
        for value in ("_thing", "None")
    ),
    ({INIT: "for name in ['thing']:\n    globals()[name] = type\n"}, True),
    ({INIT: "for name in ['other']:\n    globals()[name] = type\n"}, True),
    ({INIT: "def fill():\n    global thing\n    thing = type\nfill()\n"}, True),
    ({INIT: "import sys\nsetattr(sys.modules[__name__], 'th' + 'ing', type)\n"}, True),
    ({INIT: "from . import impl", "P/impl.py": "import P\nP.thing = type\n"}, True),
    ({INIT: "import codecs\nglobals()[codecs.decode('guvat', 'rot13')] = type\n"}, False),
    ({INIT: "import codecs\nglobals()[codecs.decode('bgure', 'rot13')] = type\n"}, False),
    ({INIT: "exec('thing = type')\n"}, False),
    ({INIT: "import operator\noperator.setitem(vars(), 'thing', type)\n"}, False),
    (
        {INIT: "import sys\ndef add():\n    sys._getframe(1).f_globals['thing'] = type\nadd()"},
        False,
    ),
    ({INIT: "def __getattr__(name):\n    return eval('type')\n"}, False),
    ({INIT: "import time\nif time.time() > 0:\n    thing = type\n"}, False),
    ({INIT: "import time\nif time.time() < 0:\n    thing = type\n"}, False),
    (
        {INIT: "import time\nif time.time() > 0:\n    from .impl import *", "P/impl.py": THING},
        False,
    ),
    (
        {
            INIT: "import time\nif time.time() > 0:\n    from . import impl",
            "P/impl.py": "import P\nP.thing = type\n",
        },
        False,
    ),
]

USES = [
    "from P import thing",
    "from P import thing as renamed",
    "import P\nvalue = P.thing",
    "import P as alias\nvalue = [alias.thing for _ in (1,)]",
    "import P\n@P.thing\ndef decorated(): pass",
    "import P\ndef function(argument=P.thing): pass",
    "import P\ndef function(argument: P.thing): pass",
    "import P\nclass Holder:\n    field = P.thing",
    "import P\nvalue = getattr(P, 'thing')",
    "import P\nvalue = getattr(P, 'thing', None)",
    "import P\nvalue = P.thing if hasattr(P, 'thing') else None",
    "import P\nvalue = lambda: P.thing",
    "import P\nP.thing = type\nvalue = P.thing",
    "value = __import__('P').thing",
    "import importlib\nvalue = importlib.import_module('P').thing",
    "import P.absent",
    "import sys, types\ntry:\n    from P import thing\nexcept ImportError:\n"
    "    sys.modules['P'] = types.SimpleNamespace(thing=type)\nfrom P import thing",
    "import absent_C",
    "from collections import Mapping",
    "import binhex",
    "import os.path, json.decoder",
]

# Each is (a template around BODY, whether a reader can tell what becomes of BODY).
CONTEXTS = [
    ("BODY", True),
    ("def call():\n    BODY\ncall()", True),
    ("def never():\n    BODY", True),
    ("def generate():\n    BODY\n    yield\ngenerate()", True),
    ("def some():\n    yield from (1, 2)\nfor turn in some():\n    BODY", True),
    ("def none():\n    yield from ()\nfor turn in none():\n    BODY", True),
    ("def call(flag=False):\n    if not flag:\n        return\n    BODY\ncall()", True),
    ("def call(flag=False):\n    if not flag:\n        return\n    BODY\ncall(flag=True)", True),
    ("class Made:\n    def __init__(self):\n        BODY\nmade = Made()", True),
    ("import sys\nif sys.version_info >= (3, 9):\n    BODY", True),
    ("import sys\nif sys.version_info[:2] < (3, 9):\n    BODY", True),
    ("import sys\nif sys.platform == 'aix':\n    BODY", True),
    ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    BODY", True),
    ("if __name__ == '__main__':\n    BODY", True),
    ("import importlib.util\nif importlib.util.find_spec('P') is not None:\n    BODY", True),
    ("from importlib.util import find_spec\nif find_spec('absent_C'):\n    BODY", True),
    (
        "try:\n    import absent_C\n    HAS = True\nexcept ImportError:\n    HAS = False\n"
        "if HAS:\n    BODY",
        True,
    ),
    ("try:\n    import absent_C\nexcept ImportError:\n    BODY", True),
    (
        "import importlib.metadata\n"
        "if importlib.metadata.version('P').split('.')[0] == '2':\n    BODY",
        True,
    ),
    ("import os\nif os.environ.get('C_DEBUG'):\n    BODY", True),
    ("for turn in ('a', 'b'):\n    if turn == 'a':\n        continue\n    BODY", True),
    ("for turn in ():\n    BODY", True),
    ("try:\n    BODY\nexcept Exception:\n    pass", True),
    ("try:\n    BODY\nexcept (ImportError, AttributeError):\n    pass", True),
    ("try:\n    BODY\nexcept Exception as error:\n    raise ImportError('no') from error", True),
    ("try:\n    BODY\nfinally:\n    done = True", True),
    ("import warnings\nwith warnings.catch_warnings():\n    BODY", True),
    ("import contextlib\nwith contextlib.suppress(Exception):\n    BODY", True),
    ("try:\n    BODY\nexcept ImportError:\n    pass", False),
    ("try:\n    int('x' * 2)\n    BODY\nexcept ValueError:\n    pass", False),
    ("import time\nif time.time() > 0:\n    BODY", False),
    ("import time\nif time.time() < 0:\n    BODY", False),
    ("import time\nwhile time.time() < 0:\n    BODY", False),
    ("import time\ndef call():\n    if time.time():\n        return\n    BODY\ncall()", False),
    ("import time\nfor _ in (1, 2):\n    if time.time():\n        break\n    BODY", False),
    ("import operator\nflags = []\noperator.iadd(flags, [1])\nif not flags:\n    BODY", False),
    (
        "import time\nflags = []\nif time.time():\n    flags.append(1)\nif not flags:\n    BODY",
        False,
    ),
    (
        "import contextlib\n@contextlib.contextmanager\ndef quiet():\n    try:\n        yield\n"
        "    except Exception:\n        pass\nwith quiet():\n    BODY",
        False,
    ),
    (
        "import sys, time, types\nif time.time():\n"
        "    sys.modules['absent_C'] = types.ModuleType('absent_C')\nBODY",
        False,
    ),
]

# The ways in which a package's __init__.py comes to import its module `inner`.
WAYS_IN = [
    "from . import inner",
    "__all__ = ['inner']\nfrom . import *",
    "import importlib, pkgutil\n"
    "for _, name, _ in pkgutil.walk_packages(__path__, __name__ + '.'):\n"
    "    importlib.import_module(name)",
    "import importlib, os\nnames = os.listdir(os.path.dirname(__file__))\n"
    "modules = [importlib.import_module(f'C.{n[:-3]}') for n in names if n[0] != '_']",
    "import importlib, os\ndef scan(folder):\n    for entry in os.scandir(folder):\n"
    "        if entry.is_file() and not entry.name.startswith('_'):\n            yield entry.name\n"
    "for name in scan(os.path.dirname(__file__)):\n"
    "    importlib.import_module('.' + os.path.splitext(name)[0], __name__)",
]


class Case(NamedTuple):
    consumer: str
    provider: str
    files: dict
    is_followable: bool


def case(number):
    """The same number always gives the same case."""
    choose = random.Random(number)
    files, is_followable = choose.choice(PROVIDERS)
    body = choose.choice(USES)
    for template, is_decided in choose.choices(CONTEXTS, k=choose.choice([0, 1, 1, 2, 3])):
        indent = re.search(r"( *)BODY", template)[1]
        body = template.replace(f"{indent}BODY", textwrap.indent(body, indent))
        is_followable = is_followable and is_decided
    own = {"C/__init__.py": body}
    if choose.random() < 0.4:
        own = {"C/__init__.py": choose.choice(WAYS_IN), "C/inner.py": body}
    names = {"P": f"provider{number}", "C": f"consumer{number}"}

    def named(text):
        return re.sub(r"(?<![A-Za-z])[PC](?![A-Za-z])", lambda match: names[match[0]], text)

    files = {named(path): named(text) + "\n" for path, text in (files | own).items()}
    return Case(names["C"], names["P"], files, is_followable)
