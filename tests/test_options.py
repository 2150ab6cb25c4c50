"""An option means the same in Python, on the command line and over HTTP."""

import inspect
import re
import typing

import pytest

import ilk
from ilk.pipelines.audit import AuditOptions
from ilk.pipelines.compare import CompareOptions
from ilk.pipelines.discover import DiscoverOptions

METHODS = [
    function
    for owner in (ilk.Store, ilk.Collection)
    for name, function in vars(owner).items()
    if inspect.isfunction(function) and not name.startswith("_")
]
LAZY_NAMES = {each.__name__: each for each in (AuditOptions, CompareOptions, DiscoverOptions)}


def arguments_of(function):
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            unpacked = parameter.annotation
            if isinstance(unpacked, str):
                unpacked = eval(unpacked, vars(typing) | LAZY_NAMES)
            yield from typing.get_args(unpacked)[0].__annotations__
        else:
            yield name


@pytest.mark.parametrize("function", METHODS, ids=lambda function: function.__qualname__)
def test_a_docstring_lists_every_argument(function):
    for name in arguments_of(function):
        assert re.search(rf"`{name}`|^[\w, ]*\b{name}\b[\w, ]*:", inspect.getdoc(function), re.M)
