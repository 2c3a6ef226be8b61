// Kept programs from C++ and C, and the loader's checks. The Python tests hold the same files to their functions.
#include <array>
#include <cmath>
#include <functional>
#include <thread>

#include "ops/tensors.h"
#include "program/checks.h"
#include "program/encoding.h"
#include "program/executable.h"
#include "reprise/c_api.h"

namespace rp::testing {
namespace {

constexpr const char* kept_program = "tests/program/files/version1.program";

using Pair = std::array<double, 2>;

Pair force_after(std::int64_t steps) {
  Pair x{1, -2};
  for (; steps > 0; --steps) {
    x = {std::tanh(0.5 * x[0] + 0.125 * x[1] + 0.5), std::tanh(-0.25 * x[0] + 0.75 * x[1] + 0.5)};
  }
  const double sign = 3 * x[0] * x[0] < 1 ? 3 : -3;
  return {sign * x[0] * x[0], sign * x[1] * x[1]};
}

TEST(Programs, EachThreadRunsInItsOwnWorkspace) {
  const Program program = Program::load(kept_program);
  ASSERT_EQ(program.input_position("0/x"), 1U);
  ASSERT_EQ(program.output_position("updated/0/calls"), 2U);
  const auto run_many = [&] {
    Program::Workspace workspace(program);
    const Pair start{1, -2};
    Pair force{};
    Pair x{};
    std::int32_t calls = 0;
    for (std::int64_t steps = 0; steps < 200; ++steps) {
      ASSERT_TRUE(workspace.run({&calls, start.data(), &steps}, {force.data(), x.data(), &calls}));
      ASSERT_NEAR(force[0], force_after(steps)[0], 1e-12);
      ASSERT_NEAR(force[1], force_after(steps)[1], 1e-12);
    }
    EXPECT_EQ(calls, 200);
  };
  std::thread other(run_many);
  run_many();
  other.join();
}

TEST(Programs, TakeAndGiveTrees) {
  const Program program = Program::load(kept_program);
  const Tree state = Tree::dict({{"x", vector({1, -2})}, {"calls", zeros({}, DType::Int32)}});
  EXPECT_TRUE(close(program(state, 0), Tree::dict({{"force", vector({-3, -12})}, {"x", vector({1, -2})}})));
  EXPECT_ERROR(ProgramError, program(state, -1), "raises ValueError");
  EXPECT_ERROR(TypeError, program(state), "missing: '1'");
  EXPECT_EQ(values(state["calls"]), Values{1});
}

TEST(Programs, RunFromC) {
  EXPECT_EQ(rp_program_load("tests/nn/files/version1.safetensors"), nullptr);
  EXPECT_TRUE(mentions(rp_last_error(), {"not a program"}));
  rp_program* program = rp_program_load(kept_program);
  ASSERT_NE(program, nullptr);
  EXPECT_STREQ(rp_program_input(program, 0)->dtype, "int32");
  EXPECT_EQ(rp_program_output(program, 0)->bytes, 16U);
  EXPECT_EQ(rp_program_output(program, rp_program_output_count(program)), nullptr);
  rp_workspace* workspace = rp_workspace_new(program);
  rp_program_free(program);

  Pair x{1, -2};
  Pair force{7, 7};
  std::int32_t calls = 0;
  std::int64_t steps = -1;
  const std::array<const void*, 3> inputs{&calls, x.data(), &steps};
  const std::array<void*, 3> outputs{force.data(), x.data(), &calls};
  EXPECT_TRUE(mentions(rp_run(workspace, inputs.data(), outputs.data()), {"raises ValueError"}));
  EXPECT_EQ(force, (Pair{7, 7}));
  steps = 0;
  EXPECT_NE(rp_run(workspace, nullptr, outputs.data()), nullptr);
  EXPECT_EQ(rp_run(workspace, inputs.data(), outputs.data()), nullptr);
  EXPECT_EQ(force, (Pair{-3, -12}));
  rp_workspace_free(workspace);
}

// Gives twice the first two elements of x[k:].
program::Source doubled_slice() {
  using namespace flow;
  using graph::Role;
  const auto scalar = [](int id) { return static_cast<ScalarId>(id); };
  const auto array = [](int id) { return static_cast<ArrayId>(id); };
  const graph::View in{0, 0, {2}, {1}};
  const Run run{{{{Role::Input}, {Role::Result, DType::Float64, 2}}, {{Kernel::Add, {in, in}, {1, 0, {2}, {1}}}}},
                {{0, array(3)}, {1, array(4)}}};
  const Array pair{DType::Float64, {2}, {1}};
  return {.inputs = {{"0", DType::Float64, {4}}, {"1", DType::Int64}},
          .outputs = {{"", DType::Float64, {2}}},
          .result = R"([["tensor",""]])",
          .cases = {{.flow = {.scalars = {{}, {}},
                              .arrays = {{DType::Float64, {4}, {1}},
                                         {DType::Int64},
                                         {DType::Float64, {4}, {1}, {scalar(1)}},
                                         pair,
                                         pair},
                              .entry = {array(0), array(1)},
                              .blocks = {{{{Load{scalar(0), array(1)}},
                                           {Select{array(2), array(0), {{.start = scalar(0)}}}},
                                           {Review{array(3), array(2)}},
                                           {run}},
                                          Exit{{array(4)}}}}}}}};
}

TEST(Programs, AViewOfASliceIsCheckedWhetherOrNotTheFileDoesSo) {
  const Program program = Program::from_bytes(program::encode(doubled_slice()));
  EXPECT_EQ(values(program(vector({1, 2, 3, 4}), 2)), (Values{6, 8}));
  EXPECT_THROW(program(vector({1, 2, 3, 4}), 3), ProgramError);
}

TEST(Programs, AGraphThatCannotBeStretchedRunsOnlyAtItsRecordedExtents) {
  using graph::Role;
  // Windows that run from one row into the next, of a temporary whose rows are x[k:].
  const graph::Node fill{Kernel::Copy, {{0, 0, {3, 4}, {0, 1}}}, {2, 0, {3, 4}, {4, 1}}};
  const graph::Node add{Kernel::Sum, {{2, 3, {6, 4}, {1, 1}}}, {1, 0, {1, 1}, {0, 0}}};
  for (const bool reads_first : {false, true}) {
    program::Source source = doubled_slice();
    source.inputs[0].shape = source.cases[0].flow.arrays[0].shape = source.cases[0].flow.arrays[2].shape = {100'000};
    source.cases[0].flow.blocks[0].instructions[3].operation =
        flow::Run{{{{Role::Input}, {Role::Result, DType::Float64, 2}, {Role::Temporary, DType::Float64, 12}},
                   reads_first ? std::vector{add, fill} : std::vector{fill, add}},
                  {{0, flow::ArrayId{2}, {4}}, {1, flow::ArrayId{4}}},
                  true};
    const Program program = Program::from_bytes(program::encode(source));
    EXPECT_EQ(values(program(ones({100'000}), 99'996))[0], reads_first ? 0 : 24);
    EXPECT_THROW(program(ones({100'000}), 0), ProgramError);
  }
}

TEST(Programs, AnOutputMayShareMemoryWithAnInputThatIsGivenBack) {
  const auto a = flow::ArrayId{0};
  const auto b = flow::ArrayId{1};
  const Program swap = Program::from_bytes(program::encode({
      .inputs = {{"0"}, {"1"}},
      .outputs = {{"0"}, {"1"}},
      .result = R"([["list",2],["tensor","0"],["tensor","1"]])",
      .cases = {{.flow = {.arrays = {{}, {}}, .entry = {a, b}, .blocks = {{{}, flow::Exit{{b, a}}}}}}},
  }));
  Pair x{1, 2};
  ASSERT_TRUE(Program::Workspace(swap).run({&x[0], &x[1]}, {&x[0], &x[1]}));
  EXPECT_EQ(x, (Pair{2, 1}));
}

TEST(Programs, EachKindOfFaultIsFoundOnLoading) {
  using program::Source;
  const auto instructions = [](Source & source) -> auto& { return source.cases[0].flow.blocks[0].instructions; };
  const auto run = [&](Source & source) -> auto& { return std::get<flow::Run>(instructions(source)[3].operation); };
  const auto node = [&](Source & source) -> auto& { return run(source).graph.nodes[0]; };
  const std::vector<std::pair<std::string, std::function<void(Source&)>>> faults = {
      {"reaches outside buffer 0", [&](Source& s) { node(s).inputs[1].offset = 1; }},
      {"reaches outside buffer 1", [&](Source& s) { node(s).output.strides = {-1}; }},
      {"there is no buffer 7", [&](Source& s) { node(s).output.buffer = 7; }},
      {"writes an element twice", [&](Source& s) { node(s).output.strides = {0}; }},
      {"impossible or too large",
       [&](Source& s) {
         node(s).inputs[0] = {0, 0, {1LL << 32, 1LL << 32}, {0, 0}};
       }},
      {"matmul cannot turn", [&](Source& s) { node(s).kernel = Kernel::Matmul; }},
      {"xor cannot turn", [&](Source& s) { node(s).kernel = Kernel::Xor; }},
      {"take more than 16 GiB", [&](Source& s) { run(s).graph.buffers[1].size = 1LL << 33; }},
      {"buffer 1 is bound 0 times", [&](Source& s) { run(s).bindings.pop_back(); }},
      {"a view reaches outside", [&](Source& s) { std::get<flow::Review>(instructions(s)[2].operation).offset = 3; }},
      {"does not fit its strides", [&](Source& s) { s.cases[0].flow.arrays[2].strides = {2}; }},
      {"before it is defined", [&](Source& s) { std::swap(instructions(s)[0], instructions(s)[1]); }},
      {"defined twice", [&](Source& s) { instructions(s).push_back(instructions(s)[0]); }},
      {"there is no block 1", [&](Source& s) { instructions(s)[1].fails_to = flow::BlockId{1}; }},
      {"before it is defined",
       [&](Source& s) {
         instructions(s)[1].fails_to = flow::BlockId{1};
         s.cases[0].flow.blocks.push_back({{}, s.cases[0].flow.blocks[0].end});
       }},
      {"the input '0' does not fit", [&](Source& s) { s.inputs[0].shape = {3}; }},
      {"the output '' does not fit", [&](Source& s) { s.outputs[0].dtype = DType::Float32; }},
      {"tree is malformed", [&](Source& s) { s.result = R"([["tensor","y"]])"; }},
  };
  for (const auto& [message, damage] : faults) {
    Source source = doubled_slice();
    damage(source);
    const std::vector<std::byte> bytes = program::encode(source);
    EXPECT_TRUE(mentions(message_of<ValueError>([&] { Program::from_bytes(bytes); }), {message}));
  }
}

// It gives tanh(x @ MIXER) for up to 20 rows.
constexpr const char* kept_pieces = "tests/program/files/version2-pieces.program";
// It gives the positive elements of up to 100, less the mean of all.
constexpr const char* kept_stretch = "tests/program/files/version2-stretched.program";

TEST(Programs, TakeTheLengthOfEachAxis) {
  const Program program = Program::load(kept_pieces);
  ASSERT_EQ(program.axes()[0].name, "batch");
  ASSERT_EQ(program.outputs()[0].axis(0), 0);
  Program::Workspace workspace(program);
  for (std::int64_t rows = 1; rows <= 20; ++rows) {
    std::vector<Pair> x;
    for (std::int64_t row = 0; row < rows; ++row) x.push_back({0.1 * static_cast<double>(row), 1});
    ASSERT_TRUE(workspace.run({rows}, {x.data()}, {x.data()}));
    EXPECT_EQ(workspace.output_shapes()[0], (Shape{rows, 2}));
    for (std::int64_t row = 0; row < rows; ++row)
      ASSERT_NEAR(x[row][0], std::tanh(0.05 * static_cast<double>(row) + 0.125), 1e-12);
  }
  Pair x{};
  EXPECT_FALSE(workspace.run({21}, {x.data()}, {x.data()}));
  EXPECT_TRUE(mentions(workspace.failure(), {"outside the range"}));
  EXPECT_FALSE(workspace.run({x.data()}, {x.data()}));
  EXPECT_TRUE(mentions(workspace.failure(), {"number of lengths"}));
}

TEST(Programs, TellCTheExtentsThatTheyCompute) {
  rp_program* program = rp_program_load(kept_stretch);
  ASSERT_NE(program, nullptr);
  EXPECT_EQ(rp_program_axis(program, 0)->most, 100);
  EXPECT_EQ(rp_program_axis(program, rp_program_axis_count(program)), nullptr);
  EXPECT_EQ(rp_program_input(program, 0)->axes[0], 0);
  EXPECT_EQ(rp_program_output(program, 0)->axes[0], RP_COMPUTED);
  rp_workspace* workspace = rp_workspace_new(program);
  const Values x{4, -1, 2, -1};
  Values kept(rp_program_output(program, 0)->bytes / sizeof(double));
  const std::int64_t length = 4;
  const void* input = x.data();
  void* output = kept.data();
  EXPECT_NE(rp_run(workspace, &input, &output), nullptr);
  ASSERT_EQ(rp_run_at(workspace, &length, &input, &output), nullptr);
  kept.resize(rp_output_shape(workspace, 0)[0]);
  EXPECT_EQ(kept, (Values{3, 1}));
  rp_workspace_free(workspace);
  rp_program_free(program);
}

TEST(Programs, EachFaultOfAnAxisIsFoundOnLoading) {
  using program::Source;
  const std::vector<std::pair<std::string, std::function<void(Source&)>>> faults = {
      {"has the wrong axes", [](Source& s) { s.axes[0].most = 40; }},
      {"has the wrong axes", [](Source& s) { s.inputs[0].axes[0] = 1; }},
      {"has the wrong axes", [](Source& s) { s.inputs[0].axes[1] = Port::computed; }},
      {"has no lengths", [](Source& s) { s.axes[0].least = -1; }},
      {"no input has the axis",
       [](Source& s) {
         s.axes.push_back({"time", 1, 2});
       }},
      {"has no recording", [](Source& s) { s.cases.clear(); }},
      {"out of order", [](Source& s) { std::swap(s.cases[0], s.cases[1]); }},
      {"does not fit its axes", [](Source& s) { s.cases.back().lengths = {21}; }},
      {"the input '0' does not fit", [](Source& s) { s.cases.back().lengths = {9}; }},
      {"the input '0' does not fit", [](Source& s) { s.cases[0].lengths.clear(); }},
      {"there is no constant 1", [](Source& s) { s.cases[1].constants[0] = 1; }},
      {"cannot be cut", [](Source& s) { s.row_axis = 1; }},
      {"cannot be cut", [](Source& s) { s.outputs[0].axes.clear(); }},
      {"the output '' does not fit",
       [](Source& s) {
         s.outputs[0] = {"", DType::Float64, {16, 2}, {Port::computed, Port::fixed}};
       }},
  };
  const Source good = Program::load(kept_pieces).executable().source;
  for (const auto& [message, damage] : faults) {
    Source source = good;
    damage(source);
    const std::vector<std::byte> bytes = program::encode(source);
    EXPECT_TRUE(mentions(message_of<ValueError>([&] { Program::from_bytes(bytes); }), {message}));
  }
}

TEST(Programs, AnyChangedByteIsRefusedOrHarmless) {
  for (const auto& [path, version] : {std::pair(kept_program, 1U), {kept_pieces, 2U}, {kept_stretch, 2U}}) {
    const std::vector<std::byte> file = Program::load(path).to_bytes();
    std::size_t refused = 0;
    for (std::size_t at = 24; at < file.size() - 4; ++at) {
      std::vector<std::byte> body(file.begin() + 24, file.end() - 4);
      body[at - 24] ^= std::byte{2} << (at % 3);
      const std::vector<std::byte> damaged = program::seal(body, version);
      refused += message_of<ValueError>([&] { Program::from_bytes(damaged); }).empty() ? 0 : 1;
    }
    EXPECT_GT(refused, file.size() / 3);
  }
}

}  // namespace
}  // namespace rp::testing
