"""The layers that treat each position on its own, and `Sequential`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from reprise import _core, _layers
from reprise._core import Tensor
from reprise._steering import stop_gradient
from reprise.nn import initializers
from reprise.nn._config import REQUIRED
from reprise.nn._context import updated_value
from reprise.nn._module import Initializer, Module, ParameterSpec, is_free


class Layer(Module):
    """A module with parameters of one dtype."""

    class Config(Module.Config):
        dtype: DTypeLike = "float32"

    def _spec(self, *shape: int, initializer: Initializer | None = None) -> ParameterSpec:
        return ParameterSpec(shape, self._config.dtype, initializer)


def parameters(layer: Module, *names: str) -> list[Tensor]:
    state = layer.state
    for name in names:
        if state is None or name not in state:
            raise ValueError(f"the state of {layer.path()} has no {name!r}. Pass the whole tree from the root's init")
    return [state[name] for name in names]


class Affine(Layer):
    """A layer with a weight whose last axis is its outputs, and perhaps a bias."""

    class Config(Layer.Config):
        input_dim: int = REQUIRED
        output_dim: int = REQUIRED
        bias: bool = True
        initializer: Initializer | None = None

    def _weight_and_bias_specs(self, *leading: int) -> dict[str, ParameterSpec]:
        cfg = self._config
        specs = {"weight": self._spec(*leading, cfg.output_dim, initializer=cfg.initializer)}
        return specs | {"bias": self._spec(cfg.output_dim)} if cfg.bias else specs


def weight_and_bias(layer: Affine) -> list[Any]:
    return parameters(layer, "weight", "bias") if layer._config.bias else [*parameters(layer, "weight"), None]


class Linear(Affine):
    """`x @ weight + bias`, from `input_dim` features to `output_dim`."""

    def param_specs(self) -> dict[str, ParameterSpec]:
        return self._weight_and_bias_specs(self._config.input_dim)

    def forward(self, x: Tensor) -> Tensor:
        return _layers.linear(x, *weight_and_bias(self))


class Embedding(Layer):
    """A vector of `dim` features for each id below `num_embeddings`. They start with a length near 1."""

    class Config(Layer.Config):
        num_embeddings: int = REQUIRED
        dim: int = REQUIRED
        initializer: Initializer | None = None

    def param_specs(self) -> dict[str, ParameterSpec]:
        cfg = self._config
        initializer = cfg.initializer or initializers.normal(cfg.dim**-0.5)
        return {"weight": self._spec(cfg.num_embeddings, cfg.dim, initializer=initializer)}

    def forward(self, ids: Tensor) -> Tensor:
        return _layers.embed(ids, *parameters(self, "weight"))

    def attend(self, x: Tensor) -> Tensor:
        """Return the product of `x` with every vector: the logits of a model whose output shares this table."""
        return _layers.linear(x, parameters(self, "weight")[0].T)


class Dropout(Module):
    """In training, zeroes each element with probability `rate` and scales the others to keep the mean."""

    class Config(Module.Config):
        rate: float = REQUIRED

    def forward(self, x: Tensor) -> Tensor:
        return _layers.dropout(self.prng_key, x, self._config.rate) if self.is_training else x


class RMSNorm(Layer):
    """Divides the last axis by its root mean square, then scales it."""

    class Config(Layer.Config):
        input_dim: int = REQUIRED
        eps: float = 1e-6

    def param_specs(self) -> dict[str, ParameterSpec]:
        return {"scale": self._spec(self._config.input_dim, initializer=initializers.ones)}

    def forward(self, x: Tensor) -> Tensor:
        [scale] = parameters(self, "scale")
        return _layers.rms_norm(x, scale, self._config.eps)


class LayerNorm(Layer):
    """Standardises the last axis, then scales and shifts it."""

    class Config(Layer.Config):
        input_dim: int = REQUIRED
        eps: float = 1e-5

    def param_specs(self) -> dict[str, ParameterSpec]:
        size = self._config.input_dim
        return {"scale": self._spec(size, initializer=initializers.ones), "bias": self._spec(size)}

    def forward(self, x: Tensor) -> Tensor:
        scale, bias = parameters(self, "scale", "bias")
        return _layers.layer_norm(x, scale, bias, self._config.eps)


class GroupNorm(Layer):
    """Standardises each example's groups of adjacent channels, then scales and shifts each channel.

    An example is the channels and the `spatial_axes` before them: by default, all axes but the first.
    """

    class Config(Layer.Config):
        num_groups: int = REQUIRED
        input_dim: int = REQUIRED
        spatial_axes: int | None = None
        eps: float = 1e-5

    def __init__(self, cfg: Config, *, parent: Module | None) -> None:
        super().__init__(cfg, parent=parent)
        if cfg.num_groups < 1 or cfg.input_dim % cfg.num_groups:
            raise ValueError(f"{self.path()}: num_groups={cfg.num_groups} must divide input_dim={cfg.input_dim}")

    def param_specs(self) -> dict[str, ParameterSpec]:
        size = self._config.input_dim
        return {"scale": self._spec(size, initializer=initializers.ones), "bias": self._spec(size)}

    def forward(self, x: Tensor) -> Tensor:
        cfg, x = self._config, _core.asarray(x)
        scale, bias = parameters(self, "scale", "bias")
        spatial = max(x.ndim - 2, 0) if cfg.spatial_axes is None else cfg.spatial_axes
        if not 0 <= spatial < x.ndim or x.shape[-1] != cfg.input_dim:
            raise ValueError(
                f"{self.path()}: expected {spatial} spatial axes and then {cfg.input_dim} channels, but the input has "
                f"shape {x.shape}"
            )
        groups = x.reshape((*x.shape[:-1], cfg.num_groups, cfg.input_dim // cfg.num_groups))
        axes = (*range(-2 - spatial, -2), -1)
        centred = groups - groups.mean(axes, keepdims=True)
        standard = centred / _core.sqrt((centred * centred).mean(axes, keepdims=True) + cfg.eps)
        return standard.reshape(x.shape) * scale + bias


class BatchNorm(Layer):
    """Standardises each feature over all other axes, then scales and shifts it.

    Training uses the batch's statistics, and adds state updates for their moving averages, which evaluation uses.
    """

    class Config(Layer.Config):
        input_dim: int = REQUIRED
        decay: float = 0.9
        eps: float = 1e-5

    def param_specs(self) -> dict[str, ParameterSpec]:
        zeros = self._spec(self._config.input_dim)
        ones = self._spec(self._config.input_dim, initializer=initializers.ones)
        return {"scale": ones, "bias": zeros, "moving_mean": zeros, "moving_variance": ones}

    def forward(self, x: Tensor) -> Tensor:
        cfg = self._config
        scale, bias, *averages = parameters(self, "scale", "bias", "moving_mean", "moving_variance")
        mean, variance = _layers.batch_statistics(x) if self.is_training else stop_gradient(averages)
        y = _layers.batch_norm(x, mean, variance, scale, bias, cfg.eps)
        if self.is_training:
            for name, sample in (("moving_mean", mean), ("moving_variance", variance)):
                self.add_state_update(name, _layers.moving_average(updated_value(self, name), sample, cfg.decay))
        return y


def _unclaimed(layers: Iterable[Any]) -> list[Any]:
    """A config builds any number of models, so modules that an earlier one has adopted are copied."""
    copies: dict[int, Any] = {}
    result = []
    for layer in layers:
        if isinstance(layer, Module) and layer._is_called and isinstance(layer.parent, Sequential):
            copies[id(layer.parent)] = None
            layer = copy.deepcopy(layer, copies)
        result.append(layer)
    return result


class Sequential(Module):
    """Passes its input through `layers`, each a module, a module's config or a plain function.

    A module that was given no name is called `layer<position>`. One that stands twice has one set of parameters.
    """

    class Config(Module.Config):
        layers: Sequence[Module.Config | Callable[[Any], Any]] = REQUIRED

    def __init__(self, cfg: Config, *, parent: Module | None) -> None:
        super().__init__(cfg, parent=parent)
        if not isinstance(cfg.layers, Iterable):
            raise TypeError(f"{self.path()}: layers must be a list, as in Sequential([a, b]), not {cfg.layers!r}")
        layers = cfg.layers if self._is_called else _unclaimed(cfg.layers)
        self._steps = [self._step(position, layer) for position, layer in enumerate(layers)]

    def _step(self, position: int, layer: Any) -> str | Callable[[Any], Any]:
        """A child is kept by its name, so that it can be replaced."""
        if isinstance(layer, Module.Config):
            layer = self.add_child(layer.name or f"layer{position}", layer)
        elif is_free(layer):
            self.add_child(layer.name if layer._is_named else f"layer{position}", layer)
        if isinstance(layer, Module) and layer.parent is self:
            return layer.name
        if not callable(layer) or isinstance(layer, type):
            raise TypeError(
                f"{self.path()}: layer {position} must be a module, its config or a function, not {layer!r}"
            )
        return layer

    def forward(self, x: Any) -> Any:
        for step in self._steps:
            x = getattr(self, step)(x) if isinstance(step, str) else step(x)
        return x
