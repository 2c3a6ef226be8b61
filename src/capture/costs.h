// What each part of capture costs, in nanoseconds on a desktop CPU, and how much of it is allowed.
//
// Policies count with these and read no clock, so a program takes the same path on every run. Only their ratios matter,
// and only roughly. `benchmarks/never_slower.py` shows whether they hold.
#pragma once

#include <cstdint>

namespace rp::capture::costs {

// CPython.
inline constexpr std::int64_t plain_instruction = 3;
inline constexpr std::int64_t array_call = 60;
inline constexpr std::int64_t array_node = 60;
inline constexpr std::int64_t light_call = 30;  // One that makes a view, or works on one number.
inline constexpr std::int64_t elements_per_nanosecond = 3;

// A replay.
inline constexpr std::int64_t schedule_speed_up = 4;
inline constexpr std::int64_t guard = 3;
inline constexpr std::int64_t prelude_call = 22;
inline constexpr std::int64_t crossing = 120;  // From one region to the next.
inline constexpr std::int64_t crossing_slot = 4;
inline constexpr std::int64_t schedule_entry = 500;
inline constexpr std::int64_t missed_variant = 60;
inline constexpr std::int64_t warning_region = 30'000;

// These count only in a function with no work on arrays, where they are most of its time.
inline constexpr std::int64_t call_entry = 60;
inline constexpr std::int64_t second_region = 300;
inline constexpr std::int64_t light_schedule = 100;
inline constexpr std::int64_t light_node = 5;
inline constexpr std::int64_t light_output = 30;
inline constexpr std::int64_t special_guard = 700;  // To ask for `scipy.special.errstate`.

// A linked loop.
inline constexpr std::int64_t passage = 1500;
inline constexpr std::int64_t copied_item = 10;
inline constexpr std::int64_t invoke = 8;    // Of a function on Python's objects.
inline constexpr std::int64_t shortcut = 2;  // In the place of one.
inline constexpr std::int64_t made_object = 30;
inline constexpr std::int64_t boxed_call = 50;  // Of a function of CPython's.
inline constexpr std::int64_t journalled_item = 4;
inline constexpr std::int64_t walked_object = 60;
inline constexpr std::int64_t gathered_number = 1500;
inline constexpr std::int64_t tracked_element = 1;  // On each passage under a tape.
inline constexpr std::int64_t flow_speed_up = 50;
inline constexpr std::int64_t head_visit = 200;
inline constexpr std::int64_t unlinked_trip = 2000;
inline constexpr std::int64_t unlinked_followed_trip = 5000;  // Under a transform.

// The interpreter.
inline constexpr std::int64_t unrecorded_instruction = 32;
inline constexpr std::int64_t stand_in_frame = 150;
inline constexpr std::int64_t generator_run = 150;
inline constexpr std::int64_t dry_instruction = 300;
inline constexpr std::int64_t followed_write = 15'000;

// Recording and linking.
inline constexpr std::int64_t recorded_region = 40'000;
inline constexpr std::int64_t recorded_slot = 100;
inline constexpr std::int64_t recorded_instruction = 100;
inline constexpr std::int64_t recorded_action = 600;
inline constexpr std::int64_t recorded_item = 60;  // Of a container that is looked through.
inline constexpr std::int64_t recorded_node = 10'000;
inline constexpr std::int64_t link = 150'000;
inline constexpr std::int64_t translated_action = 450;
inline constexpr std::int64_t compiled_instruction = 2000;
inline constexpr std::int64_t compiled_node = 30'000;

// What recording may cost before it has saved anything, and again after each of a few hand-overs.
inline constexpr std::int64_t grant = 12'000'000;
inline constexpr std::int64_t top_up = 2'000'000;
inline constexpr int top_ups = 3;
// An array operation is expected to be replayed often enough to pay for this much recording.
inline constexpr std::int64_t promise_of_node = 100'000;
// A loop that links whole may spend so many times what CPython would on its trips in one call.
inline constexpr std::int64_t calls_to_repay = 8;
// CPython goes through a longer container sooner than its items are guarded.
inline constexpr std::int64_t longest_container = 512;
// Linking may cost this much, and so many times what went into recordings that promise to pay and into unlinked trips.
inline constexpr std::int64_t link_grant = 6'000'000;
inline constexpr std::int64_t links_per_recording = 4;
inline constexpr std::int64_t links_per_loss = 2;
inline constexpr std::int64_t links_per_lasting_loss = 64;

// Losses against CPython.
inline constexpr std::int64_t loss_of_any_replay = 1000;  // Not held against a whole call, unless it is slight.
inline constexpr std::int64_t trivial_call = 100;         // Below this it is, as it is with only light calls.
inline constexpr std::int64_t loss_over_calls = 100'000;  // After ten calls, the function is left to CPython.
inline constexpr std::int64_t loss_at_once = 3'000'000;   // That happens at once, and so does a hand-over.
inline constexpr std::int64_t loss_of_loop = 20'000'000;  // A loop is no longer entered or linked.
inline constexpr std::int64_t credit = 10'000'000;        // The most of its savings that a function keeps.
inline constexpr std::int64_t credit_of_loop = 100'000'000;
inline constexpr std::int64_t telling_saving = 100'000;  // It clears the loops around it of blame.
// What CPython spends on a function between two tries, over what a try costs.
inline constexpr std::int64_t wait_per_try = 50;

}  // namespace rp::capture::costs
