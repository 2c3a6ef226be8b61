"""Neural networks: modules that are built from configs and called as pure functions of their state."""

from reprise._layers import (
    cross_entropy,
    elu,
    gelu,
    gelu_tanh,
    huber_loss,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    one_hot,
    relu,
    sigmoid,
    sigmoid_cross_entropy,
    silu,
    softmax,
    softplus,
    squared_error,
)
from reprise.nn import initializers
from reprise.nn._attention import KeyValueCache, MultiheadAttention, TransformerBlock
from reprise.nn._basic import BatchNorm, Dropout, Embedding, LayerNorm, Linear, RMSNorm, Sequential
from reprise.nn._config import REQUIRED, Config, config_for_function
from reprise.nn._context import InvocationContext, child_context, current_context, functional
from reprise.nn._module import Module, ParameterSpec, nowrap
from reprise.nn._outputs import OutputCollection, OutputConflictError, WeightedSummary, accumulate, apply_state_updates
from reprise.nn._recurrent import GRU, LSTM
from reprise.nn._windows import AvgPool1d, AvgPool2d, Conv1d, Conv2d, MaxPool1d, MaxPool2d

__all__ = [
    "GRU",
    "LSTM",
    "REQUIRED",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm",
    "Config",
    "Conv1d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "InvocationContext",
    "KeyValueCache",
    "LayerNorm",
    "Linear",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "MultiheadAttention",
    "OutputCollection",
    "OutputConflictError",
    "ParameterSpec",
    "RMSNorm",
    "Sequential",
    "TransformerBlock",
    "WeightedSummary",
    "accumulate",
    "apply_state_updates",
    "child_context",
    "config_for_function",
    "cross_entropy",
    "current_context",
    "elu",
    "functional",
    "gelu",
    "gelu_tanh",
    "huber_loss",
    "initializers",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "nowrap",
    "one_hot",
    "relu",
    "sigmoid",
    "sigmoid_cross_entropy",
    "silu",
    "softmax",
    "softplus",
    "squared_error",
]
