"""Modules and helpers that the tests of configs, modules and contexts share."""

import reprise as rp
from reprise import nn

KEY = rp.random.key(0)
X = rp.asarray([1.0, 2.0], rp.float32)


def build(cls, **fields):
    return cls.default_config().set(**{"name": "net", **fields}).instantiate()


def message(kind, action):
    """The text of the error that `action` must raise. Unlike `pytest.raises`, capture can follow it."""
    try:
        action()
    except kind as error:
        return error.args[0]
    raise AssertionError("nothing was raised")


class Scripted(nn.Module):
    """Runs whatever it is given as one of its own methods."""

    def forward(self, script, *args):
        return script(self, *args)


class Scale(Scripted):
    class Config(Scripted.Config):
        width: int = 2

    def param_specs(self):
        return {"w": nn.ParameterSpec((self.config.width,), initializer=nn.initializers.normal())}

    def scale(self, x):
        self.add_summary("total", x.sum())
        return x * self.state["w"]


class Body(Scripted):
    def __init__(self, cfg, *, parent):
        super().__init__(cfg, parent=parent)
        self.add_child("cell", Scale.default_config())


class Net(Scripted):
    """`net.head`, `net.body.cell` and `net.table`, which it shares as "tied"."""

    class Config(Scripted.Config):
        head: Scale.Config = Scale.default_config()
        sizes: list = [1, 2]
        note: str | None = None

    def __init__(self, cfg, *, parent):
        super().__init__(cfg, parent=parent)
        self.add_child("head", cfg.head)
        self.add_child("body", Body.default_config())
        self.share(self.add_child("table", Scale.default_config()), "tied")


NET = build(Net)
STATE = NET.init(KEY)


def inside(script, key=KEY, is_training=True):
    """Run `script(NET)` in a root context. Return its result and all its outputs."""
    return nn.functional(NET, key, STATE, (script,), is_training=is_training, drop_output_collections=())
