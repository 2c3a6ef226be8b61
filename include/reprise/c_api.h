/* Exported programs from C, and from any language that can call it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Immutable. Any number of threads may use one. */
typedef struct rp_program rp_program;
/* The working memory of one call at a time. It may outlive its program. */
typedef struct rp_workspace rp_workspace;

/* A length that each call chooses, such as the size of a batch. */
typedef struct rp_axis {
  const char* name;
  int64_t least;
  int64_t most;
} rp_axis;

/* An extent that is always the same, and one of an output that only the call can tell. */
enum { RP_FIXED = -1, RP_COMPUTED = -2 };

/* An input or output: row-major elements. Its pointers last as long as the program. */
typedef struct rp_port {
  const char* path;
  const char* dtype; /* NumPy's name, such as "float32". */
  int rank;
  const int64_t* shape; /* Where an extent varies, the most that it can be. */
  size_t bytes;         /* At most. */
  const int* axes;      /* For each extent, the position of its axis, or RP_FIXED or RP_COMPUTED. */
} rp_port;

/* These three return NULL on failure, and `rp_last_error` then says why, until this thread's next failure. */
rp_program* rp_program_load(const char* path);
rp_program* rp_program_from_bytes(const void* bytes, size_t count);
rp_workspace* rp_workspace_new(const rp_program* program);
const char* rp_last_error(void);

/* Both take NULL. */
void rp_program_free(rp_program* program);
void rp_workspace_free(rp_workspace* workspace);

size_t rp_program_axis_count(const rp_program* program);
size_t rp_program_input_count(const rp_program* program);
size_t rp_program_output_count(const rp_program* program);
/* NULL past the last one. */
const rp_axis* rp_program_axis(const rp_program* program, size_t position);
const rp_port* rp_program_input(const rp_program* program, size_t position);
const rp_port* rp_program_output(const rp_program* program, size_t position);

/* Takes the address of each input and output, in order. It allocates nothing, takes no lock and stays on this thread.
   Returns NULL, or else why the call failed, as text that lasts as long as the workspace. */
const char* rp_run(rp_workspace* workspace, const void* const* inputs, void* const* outputs);
/* The same for a program that has axes, with a length for each. Inputs and outputs are row-major at those lengths. An
   output needs room for the most that a computed extent can be. */
const char* rp_run_at(rp_workspace* workspace, const int64_t* lengths, const void* const* inputs, void* const* outputs);
/* The extents of an output after a call that has succeeded. NULL past the last output. */
const int64_t* rp_output_shape(const rp_workspace* workspace, size_t position);

#ifdef __cplusplus
}
#endif
