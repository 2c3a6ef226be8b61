// Convolution and pooling. A window is taken one axis at a time, as a strided view for each of its taps.
#include <algorithm>
#include <limits>
#include <vector>

#include "core/fail.h"
#include "nn/checks.h"
#include "ops/helpers.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "reprise/nn.h"

namespace rp::nn {
namespace {

using namespace ops;

constexpr std::int64_t largest_setting = std::numeric_limits<std::int32_t>::max();

// The path of a window along one axis.
struct Track {
  int axis;
  std::int64_t taps, stride, dilation;
  std::int64_t before, after;  // Padding.
  std::int64_t positions;
};

std::int64_t setting(std::string_view operation, std::string_view role, const Shape& values, int axis, int rank,
                     std::int64_t least) {
  if (values.size() != 1 && values.size() != rank) {
    fail<ValueError>(operation, ": ", role, " must be one number or ", rank, ", not ", values);
  }
  const std::int64_t value = values[values.size() == 1 ? 0 : axis];
  if (value < least || value > largest_setting) {
    fail<ValueError>(operation, ": ", role, " must lie from ", least, " to ", largest_setting, ", not ", values);
  }
  return value;
}

// One track per spatial axis, the last axis first.
std::vector<Track> tracks_of(std::string_view operation, const Tensor& x, const Shape& window, const Sliding& sliding) {
  const int rank = window.size();
  if (rank == 0) fail<ValueError>(operation, ": the window needs at least one axis");
  require_rank(operation, "input", x, rank + 1);
  std::vector<Track> tracks;
  for (int spatial = rank - 1; spatial >= 0; --spatial) {
    Track track{.axis = x.ndim() - 1 - rank + spatial,
                .taps = setting(operation, "the window", window, spatial, rank, 1),
                .stride = setting(operation, "strides", sliding.strides, spatial, rank, 1),
                .dilation = setting(operation, "dilation", sliding.dilation, spatial, rank, 1)};
    track.before = track.after = setting(operation, "padding", sliding.margins, spatial, rank, 0);
    const std::int64_t length = x.shape()[track.axis];
    const std::int64_t reach = (track.taps - 1) * track.dilation + 1;
    if (sliding.padding == Padding::Causal) track.before += reach - 1;
    if (sliding.padding == Padding::Same) {
      const std::int64_t lacking = std::max<std::int64_t>(reach - 1 - (length - 1) % track.stride, 0);
      track.before += lacking / 2;
      track.after += lacking - lacking / 2;
    }
    const std::int64_t slack = track.before + length + track.after - reach;
    if (slack < 0 || length == 0) {
      fail<ValueError>(operation, ": a window of ", window, " does not fit an input of shape ", x.shape(),
                       ". Channels go on the last axis");
    }
    track.positions = slack / track.stride + 1;
    tracks.push_back(track);
  }
  return tracks;
}

Tensor padded(Tensor x, const std::vector<Track>& tracks, double filler) {
  for (const Track& track : tracks) {
    if (track.before == 0 && track.after == 0) continue;
    const auto margin = [&](std::int64_t length) {
      Shape shape = x.shape();
      shape[track.axis] = length;
      return broadcast_to(cast(filler, x.dtype()), shape);
    };
    x = concatenate({margin(track.before), x, margin(track.after)}, track.axis);
  }
  return x;
}

Tensor tap(const Tensor& x, const Track& track, std::int64_t number) {
  return narrow(x, track.axis, number * track.dilation, track.positions, track.stride);
}

// Each window's elements side by side on the last axis, in the order of a kernel's.
Tensor patches(const Tensor& x, const std::vector<Track>& tracks) {
  Tensor result = padded(x, tracks, 0);
  for (const Track& track : tracks) {
    Tensors taps;
    for (std::int64_t number = 0; number < track.taps; ++number) taps.push_back(tap(result, track, number));
    result = taps.size() == 1 ? taps[0] : concatenate(taps, -1);
  }
  return result;
}

Tensor fold_windows(const Tensor& x, const std::vector<Track>& tracks, BinaryFunction combine, double filler) {
  Tensor result = padded(x, tracks, filler);
  for (const Track& track : tracks) {
    Tensor total = copy(tap(result, track, 0));
    for (std::int64_t number = 1; number < track.taps; ++number) total = combine(total, tap(result, track, number));
    result = total;
  }
  return result;
}

std::vector<Track> pooling_tracks(std::string_view operation, const Tensor& x, const Shape& window,
                                  const Sliding& sliding) {
  std::vector<Track> tracks = tracks_of(operation, x, window, sliding);
  for (const Track& track : tracks) {
    if (std::max(track.before, track.after) > (track.taps - 1) * track.dilation) {
      fail<ValueError>(operation, ": the padding must be shorter than the window ", window);
    }
  }
  return tracks;
}

// Multiplies each group's share of the (rows, taps * inputs) patches by its share of the kernel.
Tensor grouped_product(const Tensor& rows, const Tensor& kernel, std::int64_t taps, std::int64_t groups) {
  const std::int64_t count = rows.shape()[0];
  const std::int64_t inputs = kernel.shape()[kernel.ndim() - 2];
  const std::int64_t outputs = kernel.shape().back();
  if (groups == 1) return matmul(rows, reshape(kernel, {taps * inputs, outputs}));
  const Tensor left = moveaxis(reshape(rows, {count, taps, groups, inputs}), {2}, {0});
  const Tensor right = swapaxes(reshape(kernel, {taps * inputs, groups, outputs / groups}), 0, 1);
  return swapaxes(matmul(reshape(left, {groups, count, taps * inputs}), right), 0, 1);
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& kernel, const Tensor& bias, const Sliding& sliding,
                std::int64_t groups) {
  require_rank("convolve", "kernel", kernel, 3);
  const Shape window = slice_of(kernel.shape(), 0, kernel.ndim() - 2);
  const std::int64_t outputs = kernel.shape().back();
  if (groups < 1 || groups > outputs || outputs % groups != 0) {
    fail<ValueError>("convolve: ", outputs, " output channels cannot form ", groups, " groups");
  }
  require_features("convolve", x, kernel.shape()[window.size()] * groups);
  require_shape("convolve", "bias", bias, {outputs});

  const Tensor columns = patches(x, tracks_of("convolve", x, window, sliding));
  const Shape positions = slice_of(columns.shape(), 0, columns.ndim() - 1);
  const Tensor rows = reshape(columns, {element_count(positions), columns.shape().back()});
  const Tensor y = reshape(grouped_product(rows, kernel, element_count(window), groups), joined(positions, {outputs}));
  return bias.defined() ? y + bias : y;
}

Tensor max_pool(const Tensor& x, const Shape& window, const Sliding& sliding) {
  return fold_windows(as_floats(x), pooling_tracks("max_pool", x, window, sliding), maximum,
                      -std::numeric_limits<double>::infinity());
}

Tensor average_pool(const Tensor& x, const Shape& window, const Sliding& sliding) {
  const std::vector<Track> tracks = pooling_tracks("average_pool", x, window, sliding);
  const Tensor totals = fold_windows(as_floats(x), tracks, add, 0);
  Shape plane = Shape::filled(x.ndim(), 1);
  for (const Track& track : tracks) plane[track.axis] = x.shape()[track.axis];
  return totals / fold_windows(ones(plane, totals.dtype()), tracks, add, 0);
}

}  // namespace rp::nn
