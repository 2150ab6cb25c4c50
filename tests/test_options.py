"""An option means the same in Python, on the command line and over HTTP."""

import inspect
import pkgutil
import re
import typing

import pytest

import ilk
from ilk import options
from ilk.classifiers.methods import Method, MethodOptions
from ilk.cli import cli
from ilk.commands.common.flags import as_flag
from ilk.errors import parameter, spelling_parameters
from ilk.pipelines.audit import AuditOptions
from ilk.pipelines.compare import CompareOptions
from ilk.pipelines.discover import DiscoverOptions
from ilk.pipelines.edit import EditOptions
from ilk.server import schemas
from ilk.server.replies import as_field

METHODS = [
    function
    for owner in (ilk.Store, ilk.Collection)
    for name, function in vars(owner).items()
    if inspect.isfunction(function) and not name.startswith("_")
]
LAZY_NAMES = {each.__name__: each for each in (AuditOptions, CompareOptions, DiscoverOptions)}


def arguments_of(function):
    for name, argument in list(inspect.signature(function).parameters.items())[1:]:
        if argument.kind is argument.VAR_KEYWORD:
            unpacked = argument.annotation
            if isinstance(unpacked, str):
                unpacked = eval(unpacked, vars(typing) | LAZY_NAMES)
            yield from typing.get_args(unpacked)[0].__annotations__
        else:
            yield name


@pytest.mark.parametrize("function", METHODS, ids=lambda function: function.__qualname__)
def test_a_docstring_lists_every_argument(function):
    for name in arguments_of(function):
        assert re.search(rf"`{name}`|^[\w, ]*\b{name}\b[\w, ]*:", inspect.getdoc(function), re.M)


@pytest.mark.parametrize("option", options.METHOD_OPTIONS, ids=lambda option: option.name)
def test_an_option_has_one_default_and_one_help_everywhere(option):
    assert option.description in inspect.getdoc(ilk.Collection.classify)
    assert vars(Method()).get(option.name) == option.default
    field = schemas.Classify.model_fields[option.name]
    assert (field.default, field.description) == (option.default, option.description)
    for verb in ("classify", "evaluate"):
        command = cli.commands[verb]
        (flag,) = (each for each in command.params if each.name == option.name)
        assert flag.help.startswith(option.help)
        assert command.make_context(verb, ["name", "text"]).params[option.name] == option.default


def test_python_takes_the_options_that_are_defined():
    assert MethodOptions.__annotations__.keys() == vars(Method()).keys()
    assert vars(Method()).keys() <= {option.name for option in options.METHOD_OPTIONS}
    assert EditOptions.__annotations__.keys() == {option.name for option in options.EDIT_OPTIONS}


@pytest.mark.parametrize(
    ("name", "value", "python", "command_line", "http"),
    [
        ("where", ..., "where=", "--where", '"where"'),
        ("where", {}, "where={}", "--all-copies", '"where": {}'),
        ("where", {"a": "b"}, "where={'a': 'b'}", "--where a=b", '"where": {"a": "b"}'),
        ("save", ["mlp"], "save=['mlp']", "--save mlp", '"save": ["mlp"]'),
        ("dry_run", True, "dry_run=True", "--dry-run", '"dry_run": true'),
        ("refit", False, "refit=False", "--no-refit", '"refit": false'),
        ("force", True, "force=True", "--yes", '"force": true'),
    ],
)
def test_each_interface_spells_a_parameter_its_own_way(name, value, python, command_line, http):
    with spelling_parameters(as_flag):
        assert parameter(name, value) == command_line
        with spelling_parameters(as_field):
            assert parameter(name, value) == http
    assert parameter(name, value) == python


def test_every_command_file_is_registered():
    modules = pkgutil.iter_modules(ilk.commands.__path__)
    assert {module.name for module in modules if not module.ispkg} == cli.commands.keys()
