// A program's blocks, for people to read.
#pragma once

#include <string>
#include <vector>

#include "program/source.h"
#include "schedule/schedule.h"

namespace rp::program {

struct BlockOutline {
  std::vector<schedule::StepSummary> steps;  // Each stretch of scalar instructions is one.
  std::vector<int> branches;                 // Where its instructions go when they fail.
  int next = -1;                             // Where it jumps, unless it is an exit.
  std::string failure;                       // Of an exit that has no result.
};

std::vector<BlockOutline> outline_of(const Case& recording);

}  // namespace rp::program
