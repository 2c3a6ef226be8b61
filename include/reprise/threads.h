// How many threads large operations may use.
#pragma once

namespace rp {

// The caller's thread counts as one. Starts as REPRISE_NUM_THREADS, or else as the number of CPUs that the process may
// use. Results never depend on it.
int num_threads();

// Throws ValueError unless `count` is between 1 and 256.
void set_num_threads(int count);

}  // namespace rp
