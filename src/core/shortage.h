// What the memory pool does when memory runs out.
#pragma once

namespace rp::pool {

// Frees the blocks that this thread keeps. From then on it keeps no more than it has been given since, so that what is
// dropped while the failure is dealt with goes back to the system, for other libraries to use too.
void note_shortage() noexcept;

}  // namespace rp::pool
