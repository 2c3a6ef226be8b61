// How the values of a nest differ between neighbouring trips that run together, each in a lane.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/loops/nest.h"

namespace rp::codegen {

class Lanes {
 public:
  enum class Form : std::uint8_t {
    Steady,  // One scalar stands for the first lane, and each next lane has `stride` more.
    Vector,
    Apart,   // It is computed for each lane in turn.
    Serial,  // It needs the trip before, so it is computed for each trip in turn once all else is.
  };
  struct Fact {
    Form form = Form::Steady;
    std::int64_t stride = 0;
    bool wants_vector = false;
    bool is_tally = false;  // A carried integer that is only added to. Each lane counts from zero.

    bool is_same() const { return form == Form::Steady && stride == 0; }
  };

  explicit Lanes(const Nest& nest);  // One lane.
  // Gives nothing unless vectors of so many bytes can be used, and promise to be faster.
  static std::optional<Lanes> of(const Nest& nest, std::int64_t vector_bytes);

  Fact operator[](Value value) const { return terms_->is_term(value) ? facts_[terms_->position(value)] : Fact(); }
  // Between the addresses of a Load or a Store, if that is steady.
  std::optional<std::int64_t> address_stride(const Instruction& access) const;
  bool is_contiguous(const Instruction& access) const {
    return item_size(access.dtype) == item_size(dtype) && address_stride(access) == item_size(dtype);
  }
  // True if a cell is stored as whole vectors.
  bool stores_vectors(const Instruction& store) const {
    return per_vector > 1 && is_contiguous(store) && (*this)[store.inputs[2]].form <= Form::Vector &&
           (is_float(store.dtype) || dtype == DType::Float64);
  }
  // The cell whose elements lie between those of this one, `side` elements on, if vectors can store both at once.
  const Nest::Cell* partner_of(const Nest::Cell& cell, int side) const;
  bool is_paired(const Nest::Cell& cell) const {
    return partner_of(cell, 1) != nullptr || partner_of(cell, -1) != nullptr;
  }
  bool is_same(const Instruction& comparison) const {
    return (*this)[comparison.inputs[0]].is_same() && (*this)[comparison.inputs[1]].is_same();
  }

  // In a masked loop every node runs in turn, for the lanes that reach it. In another the lanes all take one path.
  bool is_masked(int loop) const { return is_masked_[loop]; }
  // Its lanes may leave it in different trips.
  bool diverges(int loop) const { return diverges_[loop]; }
  // True if the node's branch is taken by all its lanes or none, and so stays a branch.
  bool jumps(int node) const;
  // True if the node has the lanes that its parent has, or that enter its loop.
  bool inherits(int node) const;

  DType dtype = DType::Float64;  // Integers have lanes too if it is Float64.
  int per_vector = 1;
  int vectors = 1;           // How many should go through the work in turns.
  bool is_reversed = false;  // The first lane has the last trip, since addresses fall.

 private:
  Fact& fact(Value term) { return facts_[terms_->position(term)]; }
  bool fits(Value value) const;
  bool is_computed(Value value, int depth) const;
  bool choose_dtype();
  void choose_direction();
  bool is_tally(const Nest::Carried& carried) const;
  void find_delays();
  Fact fact_for(const Terms::Term& term) const;
  bool update_loops();
  bool settle();
  bool can_widen(const Terms::Term& term, bool has_all_lanes) const;
  bool want_vector(Value value);
  bool prepare_serial(const Terms::Term& term);
  bool choose_forms();
  bool waits_long() const;
  bool pays() const;

  const Nest* nest_;
  const Terms* terms_;
  std::vector<Fact> facts_;
  std::vector<bool> is_masked_;
  std::vector<bool> diverges_;
  std::vector<bool> has_all_lanes_;  // By node.
};

}  // namespace rp::codegen
