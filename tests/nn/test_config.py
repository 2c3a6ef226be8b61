"""Configs: fields, copies, errors and their text."""

import copy
import dataclasses
import pickle

import pytest
from small_models import NET, Net, Scale, build, message

from reprise import nn


def test_a_default_config_is_fresh_and_set_changes_it(run):
    @run
    def _():
        cfg = Net.default_config()
        assert cfg.name is nn.REQUIRED and cfg is not Net.default_config()
        assert cfg.set(name="a", note="b") is cfg and (cfg.name, cfg.note) == ("a", "b")
        cfg.sizes.append(3)
        cfg.head.width = 9
        assert (Net.default_config().sizes, Net.default_config().head.width) == ([1, 2], 2)


def test_clones_and_assigned_configs_are_deep_copies(run):
    @run
    def _():
        head = Scale.default_config()
        cfg = Net.default_config().set(head=head, sizes=[{"inner": head}])
        head.width = 5
        twin = cfg.clone(note="twin")
        twin.head.width = twin.sizes[0]["inner"].width = 7
        assert (cfg.head.width, cfg.sizes[0]["inner"].width, cfg.note, twin.note) == (2, 2, None, "twin")


@dataclasses.dataclass
class Limits:
    values: list


def test_a_modules_config_is_a_copy(run):
    holder = build(Net, note=Limits([1]))

    @run
    def _():
        cfg = Scale.default_config().set(name="scale")
        module = cfg.instantiate()
        cfg.width = module.config.width = 9
        holder.config.note.values.append(2)
        assert module.config.width == 2 and holder.config.note.values == [1]


def test_an_unknown_field_names_close_matches_or_else_all_fields(run):
    @run
    def _():
        cfg = Net.default_config()
        for action in (lambda: cfg.size, lambda: cfg.set(size=1), lambda: cfg.clone(size=1)):
            text = message(AttributeError, action)
            assert "sizes" in text and "head" not in text
        assert "head, name, note, sizes" in message(AttributeError, lambda: setattr(cfg, "xyz", 1))


def test_instantiating_names_the_fields_still_required(run):
    @run
    def _():
        text = message(ValueError, nn.Linear.default_config().set(input_dim=1).instantiate)
        assert "name" in text and "output_dim" in text and "input_dim" not in text
        assert Scale.default_config().set(name="extra").instantiate(parent=NET).path() == "net.extra"


def test_debug_string(run):
    def texts():
        cfg = Net.default_config()
        before = cfg.debug_string()
        return before, cfg.set(name="n", sizes=[cfg.head, nn.relu], head=cfg.head.set(width=None)).debug_string()

    before, after = run(texts)
    assert before == "head.width: 2\nsizes: [1, 2]"
    assert after == "head.width: None\nname: 'n'\nsizes[0].width: None\nsizes[1]: relu"


def test_a_config_for_a_function(run):
    def function(a, /, b, c=3, *rest, d=None, **more):
        return a, b, c, rest, d, more

    blank = nn.config_for_function(function)

    @run
    def _():
        assert blank.a is nn.REQUIRED and blank.c == 3
        assert "a, b" in message(ValueError, blank.instantiate)
        assert blank.clone(a=1, b=2).instantiate() == (1, 2, 3, (), None, {})
        assert blank.clone(a=1, b=2, rest=[4], more={"e": 5}).instantiate() == (1, 2, 3, (4,), None, {"e": 5})


def test_a_subclass_inherits_fields_and_may_change_defaults():
    class Wide(Scale):
        class Config(Scale.Config):
            width = 8
            depth: int

    cfg = Wide.default_config()
    assert (cfg.width, cfg.depth, Scale.default_config().width) == (8, nn.REQUIRED, 2)
    assert type(build(Wide, depth=1)) is Wide


def test_a_field_cannot_hide_a_method():
    with pytest.raises(ValueError, match="'clone'"):
        nn.config_for_function(lambda clone: clone)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_configs_and_modules_can_be_copied_and_pickled(duplicate):
    cfg = duplicate(Net.default_config())
    assert cfg == Net.default_config() and cfg.name is nn.REQUIRED
    assert duplicate(NET).body.cell.path() == "net.body.cell"


def test_defaults_may_be_declared_as_in_a_dataclass():
    class Options(nn.Config):
        sizes: list = dataclasses.field(default_factory=list)
        width: int = dataclasses.field(default=3)
        depth: int = dataclasses.field()

    Options().sizes.append(1)
    assert (Options().sizes, Options().width, Options().depth) == ([], 3, nn.REQUIRED)


def test_a_field_cannot_take_the_place_of_what_a_config_calls():
    with pytest.raises(ValueError, match="'_target'"):
        nn.config_for_function(lambda _target=1: _target)
