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

/* An input or output: row-major elements. Its pointers last as long as the program. */
typedef struct rp_port {
  const char* path;
  const char* dtype; /* NumPy's name, such as "float32". */
  int rank;
  const int64_t* shape;
  size_t bytes;
} rp_port;

/* These three return NULL on failure, and `rp_last_error` then says why, until this thread's next failure. */
rp_program* rp_program_load(const char* path);
rp_program* rp_program_from_bytes(const void* bytes, size_t count);
rp_workspace* rp_workspace_new(const rp_program* program);
const char* rp_last_error(void);

/* Both take NULL. */
void rp_program_free(rp_program* program);
void rp_workspace_free(rp_workspace* workspace);

size_t rp_program_input_count(const rp_program* program);
size_t rp_program_output_count(const rp_program* program);
/* NULL past the last one. */
const rp_port* rp_program_input(const rp_program* program, size_t position);
const rp_port* rp_program_output(const rp_program* program, size_t position);

/* Takes the address of each input and output, in order. It allocates nothing, takes no lock and stays on this thread.
   Returns NULL, or else why the call failed, as text that lasts as long as the workspace. */
const char* rp_run(rp_workspace* workspace, const void* const* inputs, void* const* outputs);

#ifdef __cplusplus
}
#endif
